//! The suite's mock servers as upstreams of the gateway.

use std::env;

use super::*;

const SCENARIOS: [(&str, &str); 13] = [
    (LEGACY, "initialize"),
    (LEGACY, "tools_call"),
    (LEGACY, "elicitation-sep1034-client-defaults"),
    (LEGACY, "sse-retry"),
    (LEGACY, "json-schema-2020-12-preservation"),
    (MODERN, "tools_call"),
    (MODERN, "request-metadata"),
    (MODERN, "sep-2322-client-request-state"),
    (MODERN, "http-standard-headers"),
    (MODERN, "http-custom-headers"),
    (MODERN, "http-invalid-tool-headers"),
    (MODERN, "json-schema-ref-no-deref"),
    (MODERN, "json-schema-2020-12-preservation"),
];

#[test]
#[ignore = "needs Node 22, the conformance suite and a network namespace"]
fn every_scenario_without_oauth_passes() {
    let run =
        |(revision, scenario)| failure_of("protocol::conformance::client::driver", scenario, Some(revision));
    let failed: Vec<_> = SCENARIOS.into_iter().filter_map(run).collect();
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}

#[test]
#[ignore = "needs Node 22, the conformance suite and a network namespace"]
fn every_oauth_scenario_of_the_specification_passes() {
    let lists = [
        (
            Some(MODERN),
            "metadata-default metadata-var1 metadata-var2 metadata-var3 basic-cimd pre-registration",
        ),
        (
            Some(MODERN),
            "scope-from-www-authenticate scope-from-scopes-supported scope-omitted-when-undefined",
        ),
        (Some(MODERN), "scope-step-up scope-retry-limit offline-access-scope offline-access-not-supported"),
        (Some(MODERN), "token-endpoint-auth-basic token-endpoint-auth-post token-endpoint-auth-none"),
        (
            Some(MODERN),
            "resource-mismatch authorization-server-migration metadata-issuer-mismatch iss-normalized",
        ),
        (
            Some(MODERN),
            "iss-supported iss-not-advertised iss-supported-missing iss-wrong-issuer iss-unexpected",
        ),
        (Some("2025-03-26"), "2025-03-26-oauth-metadata-backcompat 2025-03-26-oauth-endpoint-fallback"),
        (None, "client-credentials-basic client-credentials-jwt"),
    ];
    let scenarios = lists.iter().flat_map(|(revision, names)| names.split(' ').map(|name| (*revision, name)));
    let run =
        |(revision, name)| failure_of("credentials::conformance::driver", &format!("auth/{name}"), revision);
    let failed: Vec<_> = scenarios.filter_map(run).collect();
    assert!(failed.is_empty(), "{}", failed.join("\n"));
}

/// Runs one scenario, with the test named `driver` as its client. Extensions have no revision.
fn failure_of(driver: &str, scenario: &str, revision: Option<&str>) -> Option<String> {
    let driver = format!("{} --exact {driver} --ignored", env::current_exe().unwrap().display());
    // The mocks listen on every interface, so they get a network that has only loopback.
    let mut suite = Command::new("unshare");
    suite.args(["--net", "--map-root-user", "sh", "-c", r#"ip link set lo up && exec "$@""#, "sh"]);
    suite.args(["conformance", "client", "--command", &driver, "--scenario", scenario]);
    suite.args(revision.iter().flat_map(|revision| ["--spec-version", revision]));
    let (output, verdicts) = run_suite(&mut suite);
    let checks = verdicts.get(scenario.trim_start_matches("auth/")).map_or(&[][..], Vec::as_slice);
    (output.code != Some(0) || checks.is_empty() || !failures(checks).is_empty())
        .then(|| format!("{scenario} in {revision:?}: {:#?}\n{}", failures(checks), output.text()))
}

/// Pins whatever can be pinned of the mock whose URL is the last argument, and uses all of it through the
/// gateway. The caller is of the session era, so that the gateway itself writes the newer headers and
/// carries the state between rounds.
#[test]
#[ignore = "not a test: the client that the conformance suite starts"]
fn driver() {
    if env::var_os("MCP_CONFORMANCE_SCENARIO").is_none() {
        return;
    }
    let site = transparent_site(&env::args().next_back().unwrap(), None);
    for change in site.run(&["diff", "--format", "json"]).json()["changes"].as_array().unwrap() {
        site.publish(&[change["item"].as_str().unwrap(), "--side-effect", "read"]);
    }
    let gateway = site.serve();
    let client = gateway.client_with("alice", LEGACY, json!({"elicitation": {}}));

    let tools = client.list(List::Tools);
    for call in calls_for(&tools) {
        let mut pending = client.prepare("tools/call", call).start();
        let mut message = pending.next_message();
        while message.get("method").is_some() {
            if message["method"] == "elicitation/create" {
                client.answer(&message, accept_defaults(&message["params"]["requestedSchema"]));
            }
            message = pending.next_message();
        }
        assert!(message["result"].is_object() && message["result"]["isError"] != true, "{message}");
    }
    for name in client.names(List::Prompts) {
        client.request("prompts/get", json!({"name": name})).result();
    }
    for uri in client.names(List::Resources) {
        client.request("resources/read", json!({"uri": uri})).result();
    }
}

/// The calls that the scenario dictates, or else one of each tool.
fn calls_for(tools: &[Value]) -> Vec<Value> {
    let context = env::var("MCP_CONFORMANCE_CONTEXT").map_or(Value::Null, |text| text.parse().unwrap());
    if let Some(calls) = context["toolCalls"].as_array() {
        return calls.clone();
    }
    let named = |name: &str| tools.iter().find(|tool| tool["name"] == name);
    if let (Some(echo), Some(shown)) = (named("json_schema_echo"), named("json_schema_2020_12_tool")) {
        return vec![json!({"name": echo["name"], "arguments": {"schema": shown["inputSchema"]}})];
    }
    tools
        .iter()
        .map(|tool| json!({"name": tool["name"], "arguments": least_arguments(&tool["inputSchema"])}))
        .collect()
}

fn least_arguments(schema: &Value) -> Value {
    let required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let sample =
        |name: &str| if schema["properties"][name]["type"] == "string" { json!("text") } else { json!(1) };
    required.map(|name| (name, sample(name))).collect()
}

/// Filling in a form's defaults is the work of the user's client, which the gateway must leave possible.
fn accept_defaults(form: &Value) -> Value {
    let fields = form["properties"].as_object().into_iter().flatten();
    let content: Value =
        fields.filter_map(|(name, field)| Some((name, field.get("default")?.clone()))).collect();
    json!({"action": "accept", "content": content})
}
