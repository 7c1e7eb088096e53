//! Skills, from a folder and from a server with the extension.

mod folder;
mod vendor;

use crate::support::*;

fn skill_text(name: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: All about {name}.\n---\n\n{body}\n")
}

fn load(client: &Client, name: &str, file: &str) -> Reply {
    client.call("load_skill", json!({"name": name, "file": file}))
}

fn read(client: &Client, uri: &str) -> Reply {
    client.request("resources/read", json!({"uri": uri}))
}

/// As the SDK's own types check it.
fn listed(client: &Client) -> Vec<rmcp::model::Skill> {
    let reply = client.request("skills/list", json!({}));
    let skills: Vec<rmcp::model::Skill> = serde_json::from_value(reply.result()["skills"].clone()).unwrap();
    skills.iter().for_each(|skill| skill.validate().unwrap());
    skills
}
