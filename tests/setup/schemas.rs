//! `pinwall schema`, against what the readers really accept.

use std::{collections::BTreeSet, path::Path};

use crate::support::*;

/// What a reader says of a value that it cannot take.
const COMPLAINTS: [&str; 4] = ["cannot be of type", "not a valid value", "out of range", "not a size"];
/// Too far from every key for the reader to suggest one, so that it lists them all.
const NONSENSE: &str = "zzzzzzzzzzzz";

/// A schema, and an installation on which to try what it says.
struct Trial {
    schema: Value,
    file: &'static str,
    site: Site,
}

impl Trial {
    fn both() -> [Self; 2] {
        [("config", "pinwall.toml"), ("policy", "policies/main.toml")].map(|(kind, file)| {
            let site = Site::empty();
            site.write("pinwall.toml", "[upstreams.x]\ncommand = \"server\"");
            Self { schema: site.run(&["schema", kind]).exits(0).json(), file, site }
        })
    }

    /// Every key's path and schema. Where the user chooses a name, it is `x`.
    fn keys(&self) -> Vec<(Vec<&str>, &Value)> {
        let (mut keys, mut pending) = (Vec::new(), vec![(Vec::new(), &self.schema)]);
        while let Some((path, node)) = pending.pop() {
            let fixed = node["properties"].as_object().into_iter().flatten().map(|(key, it)| (&**key, it));
            let chosen = Some(&node["additionalProperties"]).filter(|it| it.is_object()).map(|it| ("x", it));
            pending.extend(fixed.chain(chosen).map(|(key, inner)| ([&path[..], &[key]].concat(), inner)));
            keys.push((path, node));
        }
        keys
    }

    /// What `check` says of a file that has only this key.
    fn report(&self, path: &[&str], value: Value) -> String {
        let mut document = path.iter().rev().fold(value, |inner, key| json!({*key: inner}));
        if let ["upstreams", _, "tenants", _, key, ..] | ["upstreams", _, key @ "oauth", ..] = path {
            // These are read only where they apply.
            document["upstreams"]["x"][if *key == "env" { "command" } else { "url" }] = json!("${X}");
        }
        self.site.write(self.file, toml_edit::ser::to_string(&document).unwrap());
        self.site.run(&["check"]).text()
    }
}

fn sample(node: &Value) -> Value {
    if let Some(listed) = node.get("default").or(node["enum"].get(0)).or(node["examples"].get(0)) {
        return listed.clone();
    }
    match node["type"].as_str().or(node["type"][0].as_str()) {
        Some("string") => json!("text"),
        Some("boolean") => json!(true),
        Some("integer" | "number") => node["minimum"].clone(),
        Some("array") => json!([sample(&node["items"])]),
        Some(_) => json!({}),
        None => sample(node["anyOf"].get(0).expect("a key has no type")),
    }
}

fn listed_after<'a>(report: &'a str, lead: &str) -> Option<BTreeSet<&'a str>> {
    let list = report.split_once(lead)?.1.lines().next()?;
    Some(list.split(", ").map(|word| word.trim_matches('"')).collect())
}

#[test]
fn each_table_describes_its_keys_and_refuses_others() {
    for trial in Trial::both() {
        for (path, node) in trial.keys() {
            let Some(keys) = node["properties"].as_object() else { continue };
            let report = trial.report(&path, json!({NONSENSE: 1}));
            let (read, stated) = (listed_after(&report, "the keys here are "), keys.keys().map(|key| &**key));
            assert_eq!(read, Some(stated.collect()), "{path:?}");
            for (name, key) in keys {
                assert!(key["description"].as_str().is_some_and(|it| !it.is_empty()), "{path:?} {name}");
            }
            assert_eq!(node["additionalProperties"], false, "{path:?}");
        }
    }
}

#[test]
fn each_key_has_the_type_and_the_words_that_its_reader_takes() {
    let mut compared = 0;
    for trial in Trial::both() {
        for (path, node) in trial.keys() {
            let report = trial.report(&path, sample(node));
            assert!(!COMPLAINTS.iter().any(|complaint| report.contains(complaint)), "{path:?}: {report}");

            let is_list = node["type"] == "array";
            let Some(words) = (if is_list { &node["items"] } else { node })["enum"].as_array() else {
                continue;
            };
            let report = trial.report(&path, if is_list { json!([NONSENSE]) } else { json!(NONSENSE) });
            // A key that depends on another is not read without it.
            let Some(read) = listed_after(&report, "write one of ") else { continue };
            assert_eq!(read, words.iter().filter_map(Value::as_str).collect(), "{path:?}");
            compared += 1;
        }
    }
    assert!(compared >= 10, "only {compared} lists of words were compared");
}

#[test]
fn defaults_are_spelled_as_a_file_would_have_them() {
    let [settings, _] = Trial::both();
    let keys = settings.keys();
    let default = |key: &str| &keys.iter().find(|(path, _)| path.join(".") == key).unwrap().1["default"];
    let expected = json!({
        "listen": "127.0.0.1:8765",
        "admin.shutdown_grace": "0s",
        "audit.sinks": ["files"],
        "limits.request_bytes": "8 MiB",
        "limits.json_depth": 128,
        "search.min_similarity": 0.2,
        "store.retention": "7d",
        "upstreams.x.timeout": "50s",
        "upstreams.x.prefix": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(default(key), value, "{key}"));
}

#[test]
fn the_example_and_the_manuals_tables_are_valid_and_a_mistake_is_not() {
    let validators = Trial::both().map(|trial| jsonschema::validator_for(&trial.schema).unwrap());
    let accepted_by = |text: &str| {
        let document: Value = toml_edit::de::from_str(text).unwrap();
        validators.each_ref().map(|validator| validator.is_valid(&document))
    };
    let read = |name| std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap();
    assert_eq!(accepted_by(&read("pinwall.toml")), [true, false]);
    assert_eq!(accepted_by(&read("policies/main.toml")), [false, true]);
    for page in ["docs/sandbox.md", "docs/configuration.md"] {
        let page = read(page);
        let blocks = page.split("```toml").skip(1).filter_map(|rest| rest.split("```").next());
        // A tenant's table alone is no whole file.
        for block in blocks.filter(|block| !block.contains(".tenants.")) {
            assert!(accepted_by(block).contains(&true), "{block}");
        }
    }
    for mistake in ["[upstreams.a]\ncommand = 1", "[upstreams.a]", "[limits]\nitem = 1", "[teams.a]"] {
        assert_eq!(accepted_by(mistake), [false, false], "{mistake}");
    }
}
