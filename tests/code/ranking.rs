use super::Tree;
use crate::support::*;

fn shop() -> Tree {
    Tree::of(&[
        (
            "app/door.py",
            "def lonely_helper():\n    pass\n\ndef enter():\n    wait()\n    parse_ticket(parse_ticket(1))\n",
        ),
        ("app/gate.py", "def leave():\n    parse_ticket(2)\n"),
        ("app/text.py", "def parse_ticket(text):\n    \"\"\"Splits at the colon.\"\"\"\n"),
        ("tests/fake.py", "def parse_ticket(text):\n    pass\n"),
        ("NOTES.md", "# Notes\n\nRefunds take nine days.\n"),
    ])
}

#[test]
fn definitions_come_first_and_uses_point_at_their_lines() {
    let tree = shop();
    let places = [
        "app/text.py:1 parse_ticket",
        "tests/fake.py:1 parse_ticket",
        "app/door.py:6 enter",
        "app/gate.py:2 leave",
    ];
    assert_eq!(tree.search("parse_ticket"), places);
    assert_eq!(tree.search("parseTicket")[0], places[0]);
    assert_eq!(tree.hits(json!({"query": "parse_ticket", "limit": 1, "path": "tests/"})), [places[1]]);
}

#[test]
fn words_find_comments_and_other_text() {
    let tree = shop();
    assert_eq!(tree.search("where is it split at colons"), ["app/text.py:2 parse_ticket"]);
    assert_eq!(tree.search("refund"), ["NOTES.md:3"]);
    let block = tree.client.call("read_symbol", json!({"path": "NOTES.md", "line": 3}));
    assert_contains(&block.text(), "nine days");
}

#[test]
fn no_match_is_no_hit() {
    let tree = shop();
    for query in ["", "(*", "zebra", "parse_zebra", "ticket prices of lunar zebra safaris"] {
        assert_eq!(tree.search(query), [""; 0], "{query}");
    }
    assert!(!tree.client.call("read_symbol", json!({"symbol": "zebra"})).succeeded());
}

#[test]
fn the_map_leads_with_what_is_used_and_keeps_to_its_budget() {
    let tree = shop();
    tree.site.write("tree/many.py", (0..500).map(|n| format!("def spare_{n}(): pass\n")).collect::<String>());
    let map = tree.client.call("repo_map", json!({"max_tokens": 100})).text();
    assert!(map.starts_with("app/text.py:1 function parse_ticket\n") && map.len() <= 300, "{map}");
    assert_contains(&map, "more; narrow `path`");
}

#[test]
fn a_long_definition_comes_in_parts() {
    let tree =
        Tree::of(&[("a.py", &format!("def long():\n{}    last()\n", "    one_more_step()\n".repeat(2000)))]);
    let first = tree.read("long");
    assert_lacks(&first, "last()");
    let skip: usize = first.rsplit("= ").next().unwrap().trim_end_matches("]\n").parse().unwrap();
    let rest = tree.client.call("read_symbol", json!({"symbol": "long", "skip": skip})).text();
    assert_eq!((first + &rest).matches("one_more_step").count(), 2000);
}
