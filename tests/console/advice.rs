//! Every command and flag that a page advises exists.

use std::path::Path;

use super::*;

#[test]
fn the_commands_in_the_consoles_own_text_exist() {
    let (mut help, root) = (Help::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("gateway"));
    // The catalog's reasons are shown too.
    for (path, source) in
        ["console", "catalog"].into_iter().flat_map(|folder| files_under(&root.join(folder)))
    {
        for rest in ["`", "“", "\"", "<pre>", "<code>", "&& "]
            .iter()
            .flat_map(|mark| Vec::from_iter(source.split(&format!("{mark}pinwall ")).skip(1)))
        {
            let command = rest.split(['`', '”', '"', '<', '\n']).next().unwrap();
            assert_eq!(help.unknown_in(command), [""; 0], "`pinwall {command}` in {}", path.display());
        }
    }
    assert!(["audit verify", "check", "review", "retire"].iter().all(|it| help.was_asked(it)));
}

#[test]
fn each_command_on_the_drift_page_works_with_the_flags_that_it_asks_for() {
    let scene = Scene::arranged(|site, _| site.caller("alice", json!({"uses": {"bank/*": "^1"}})));
    scene.bank.withdraw(List::Tools, "close");
    scene.bank.redefine("balance", json!({"inputSchema": {"required": ["account"]}}));
    scene.bank.offer(patched(tool("audit"), json!({"description": "Lists entries.\u{202e}"})));
    let (olga, mut help) = (scene.operator(&[]), Help::new());
    let html = olga.await_words("/drift", "1 changed · 1 removed · 1 new");
    let mut added = Vec::new();
    for foot in html.split("<div class=\"foot\"").skip(1) {
        let text = words(&format!("<p{}", foot.split("</article>").next().unwrap()));
        let (commands, advice) = text.split_once(" Copy").unwrap();
        let flags = advice.split("Add ").skip(1).flat_map(|sentence| {
            let count = if sentence.starts_with("--break-callers") { 1 } else { 2 };
            sentence.split(' ').take(count)
        });
        let flags = Vec::from_iter(flags).join(" ").replace("CLASS", "read");
        for command in format!("{commands} {flags}").split(" && ") {
            let line = command.strip_prefix("pinwall ").unwrap();
            assert_eq!(help.unknown_in(line), [""; 0], "{command}");
            let signed = ["--reviewer", "olga"].into_iter().filter(|_| !line.starts_with("fetch"));
            scene.site.run(&Vec::from_iter(line.split_whitespace().chain(signed))).exits(0);
        }
        added.push(flags);
    }
    assert_eq!(added, ["--side-effect read --accept bidi-control", "--break-callers", ""]);
    olga.await_words("/drift", "matches its pin");
}
