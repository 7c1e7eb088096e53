//! Keeps the manual's links, and the flags in its examples, true.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for (page, text) in pages() {
        for link in links(&text).into_iter().filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&target).unwrap()).any(|it| it == anchor);
            if !target.exists() || !(anchor.is_empty() || has_anchor()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_readme_lists_every_page() {
    let root = Path::new(ROOT);
    let mut pages = pages();
    let listed = links(&pages.remove(&root.join("README.md")).unwrap());
    let unlisted: Vec<_> =
        pages.keys().filter(|page| !listed.iter().any(|link| root.join(link) == **page)).collect();
    assert!(unlisted.is_empty(), "{unlisted:#?}");
}

#[test]
#[cfg_attr(not(feature = "code"), ignore = "the manual describes the code server")]
fn its_commands_and_their_flags_exist() {
    let (mut help, mut unknown) = (Help::new(), Vec::new());
    for (page, text) in pages() {
        for example in examples(&text) {
            let words = help.unknown_in(example).into_iter();
            unknown.extend(words.map(|word| format!("{}: `{word}` in `pinwall {example}`", page.display())));
        }
    }
    assert!(unknown.is_empty(), "{unknown:#?}");
    assert!(help.was_asked("audit verify"), "the examples were not found");
}

fn pages() -> BTreeMap<PathBuf, String> {
    let mut pages = files_under(&Path::new(ROOT).join("docs"));
    let beside_the_readme = fs::read_dir(ROOT).unwrap().map(|entry| entry.unwrap().path());
    pages.extend(beside_the_readme.filter_map(|path| Some((path.clone(), fs::read_to_string(path).ok()?))));
    pages.retain(|path, _| path.extension().is_some_and(|end| end == "md"));
    pages
}

/// The text between fenced blocks.
fn prose(text: &str) -> impl Iterator<Item = &str> {
    text.split("\n```").step_by(2)
}

fn links(text: &str) -> Vec<String> {
    let without_code: String = prose(text).flat_map(|part| part.split('`').step_by(2)).collect();
    without_code.split("](").skip(1).map(|rest| rest.split(')').next().unwrap().to_owned()).collect()
}

/// As GitHub derives them from headings.
fn anchors(text: &str) -> impl Iterator<Item = String> {
    prose(text).flat_map(str::lines).filter(|line| line.starts_with('#')).map(|heading| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.chars().filter(|c| c.is_alphanumeric() || "-_".contains(*c)).collect()
    })
}

/// What follows `pinwall ` in code spans and on the lines of shell blocks.
fn examples(text: &str) -> impl Iterator<Item = &str> {
    let spans = prose(text).flat_map(|part| part.split('`').skip(1).step_by(2));
    let lines = text.split("\n```").filter(|block| block.starts_with("sh\n")).flat_map(str::lines);
    spans.chain(lines).filter_map(|code| code.strip_prefix("pinwall "))
}
