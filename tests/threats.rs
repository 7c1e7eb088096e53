//! The threat model names tests that exist.

use std::{collections::BTreeSet, fs, path::Path};

use crate::support::files_under;

#[test]
fn each_failure_has_a_defence_tests_that_exist_and_a_remainder() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let sources: Vec<_> =
        ["gateway", "tests"].iter().flat_map(|it| files_under(&root.join(it)).into_values()).collect();
    let marked = sources.iter().flat_map(|source| source.split("test]\n").skip(1));
    let tests: BTreeSet<_> = marked.filter_map(|rest| rest.split_once("fn ")?.1.split('(').next()).collect();

    let page = fs::read_to_string(root.join("docs/threat-model.md")).unwrap();
    let failures: Vec<_> = page.split("\n### ").skip(1).collect();
    assert!(!failures.is_empty());
    for failure in failures {
        let title = failure.lines().next().unwrap();
        let [_, _defence, named, _remainder] = failure.split("\n- **").collect::<Vec<_>>()[..] else {
            panic!("`{title}` needs a defence, its tests and what is not covered");
        };
        let named: Vec<_> = named.split('`').skip(1).step_by(2).collect();
        let missing: Vec<_> = named.iter().filter(|name| !tests.contains(*name)).collect();
        assert!(
            !named.is_empty() && missing.is_empty(),
            "`{title}` names no test, or these missing ones: {missing:?}"
        );
    }
}
