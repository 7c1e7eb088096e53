//! Scores `classify` on a checkout of github.com/sdbs-uni-p/json-schema-containment-testsuite.

use std::{collections::BTreeMap, fs, path::Path};

use serde_json::json;

use super::classify;
use crate::{
    contract::{schema::items, testing::taking},
    json::Value,
    model::ChangeClass,
};

/// These expect formats and content to be asserted, or `\d` and `\w` to reach beyond ASCII.
const OTHER_READINGS: [&str; 3] = ["optional/format", "optional/content.json", "optional/unicode.json"];
/// Labelled as not contained, though its one value is valid under the other schema.
const MISLABELLED: [&str; 2] = ["draft7/nonvalid/ref.json 16", "draft2020-12/nonvalid/ref.json 14"];
const DRAFTS: [(&str, &str); 2] = [
    ("draft7", "http://json-schema.org/draft-07/schema#"),
    ("draft2020-12", "https://json-schema.org/draft/2020-12/schema"),
];

/// Output schemas are compared by plain containment, so each verdict of the suite applies to them as it stands.
#[test]
#[ignore = "needs a checkout of the suite, named by CONTAINMENT_SUITE"]
fn no_non_containment_is_called_compatible() {
    let Some(suite) = std::env::var_os("CONTAINMENT_SUITE") else {
        return println!("CONTAINMENT_SUITE is not set");
    };
    let mut tally: BTreeMap<_, usize> = BTreeMap::new();
    for (folder, dialect) in DRAFTS {
        for (file, case) in cases(&Path::new(&suite).join("tests").join(folder)) {
            let name = format!("{file} {}", case.get("id").unwrap());
            if OTHER_READINGS.iter().any(|part| name.contains(part))
                || MISLABELLED.iter().any(|end| name.ends_with(end))
            {
                continue;
            }
            let [first, second] = ["schema1", "schema2"].map(|key| {
                let mut schema = case.get(key).unwrap().clone();
                schema.as_object_mut().map(|keywords| keywords.insert("$schema".into(), dialect.into()));
                let mut tool = taking(json!({}));
                tool.definition.as_object_mut().unwrap().insert("outputSchema".into(), schema);
                tool
            });
            for (test, old, new) in [("s1SubsetEqOfs2", &second, &first), ("s2SubsetEqOfs1", &first, &second)]
            {
                let Some(holds) = case.pointer(&format!("/tests/{test}")).and_then(Value::as_bool) else {
                    continue;
                };
                let found = classify(old.contract(), new.contract());
                let verdict = match found.class {
                    ChangeClass::Major if found.changes.iter().any(|change| change.rule == "unproven") => {
                        "unproven"
                    }
                    ChangeClass::Major => "major",
                    _ => "compatible",
                };
                if verdict == if holds { "major" } else { "compatible" } {
                    println!("{verdict}: {test} of {name}");
                }
                *tally.entry((if holds { "contained" } else { "not contained" }, verdict)).or_default() += 1;
            }
        }
    }
    println!("{tally:#?}");
    assert_eq!(tally.get(&("not contained", "compatible")), None);
}

fn cases(folder: &Path) -> Vec<(String, Value)> {
    let mut all = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(cases(&path));
        } else {
            let file = Value::object([("cases", Value::parse(&fs::read(&path).unwrap()).unwrap())]);
            all.extend(items(&file, "cases").iter().map(|case| (path.display().to_string(), case.clone())));
        }
    }
    all
}
