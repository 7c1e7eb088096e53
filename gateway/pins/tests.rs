use std::{
    collections::BTreeSet,
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use tempfile::TempDir;

use super::*;
use crate::{
    config::Folder,
    contract::{Terms, definition_hash},
    json::Value,
    model::{Digest, ItemId, ItemKind, SideEffect},
};

fn folder() -> (TempDir, Folder) {
    let dir = TempDir::new().unwrap();
    let folder = Folder { root: dir.path().into(), state: dir.path().join(".pinwall") };
    (dir, folder)
}

fn definition(text: &str) -> Value {
    let mut definition = Value::parse(br#"{"name":"x","maximum":9007199254740993,"step":1.50}"#).unwrap();
    definition.as_object_mut().unwrap().insert("description".into(), text.into());
    definition
}

/// An item with a version for each pair of number and description.
fn item(name: &str, versions: &[(&str, &str)]) -> PinnedItem {
    let id = ItemId::new("pay", ItemKind::Tool, name);
    let sign_off = SignOff {
        reviewer: "reviewer".into(),
        date: jiff::civil::date(2026, 1, 2),
        reference: None,
        accepted: BTreeSet::new(),
        broken_callers: BTreeSet::new(),
    };
    let pin = |(version, text): &(&str, &str)| {
        let (version, terms) = (version.parse().unwrap(), Terms::default());
        Arc::new(Pin::new(&id, version, definition(text), SideEffect::Read, terms, sign_off.clone()))
    };
    PinnedItem { versions: versions.iter().map(pin).collect(), id }
}

fn retire(item: &mut PinnedItem, index: usize) {
    let retirement = Retirement { by: "operator".into(), date: jiff::civil::date(2026, 3, 4) };
    Arc::make_mut(&mut item.versions[index]).retired = Some(retirement);
}

fn commit(folder: &Folder, items: &[PinnedItem]) {
    Writer::open(folder).unwrap().commit(items).unwrap();
}

#[test]
fn a_file_shows_hidden_characters_and_survives_a_windows_checkout() {
    let item = item("release", &[("1.0.0", "One\r\ntwo\u{202e}\u{e0041}é")]);
    let text = file::render(&item);
    assert!(text.contains(r"One\r\ntwo\u202e\udb40\udc41é"), "{text}");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let wide: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(file::parse(&wide).as_ref(), Ok(&item));
    assert_eq!(file::parse(windows.as_bytes()), Ok(item));
}

/// Pins live in users' repositories, so these bytes can never change.
#[test]
fn the_hashes_are_of_the_documented_bytes() {
    let pin = &item("release", &[("1.0.0", "Pays.")]).versions[0];
    let inner = Digest::of(br#"{"description":"Pays.","maximum":9007199254740993,"name":"x","step":1.50}"#);
    let review = r#""review":{"date":"2026-01-02","reviewer":"reviewer"}"#;
    let outer = format!(
        r#"{{"definition_hash":"{inner}","item":"pay/release",{review},"side_effect":"read","terms":{{}},"version":"1.0.0"}}"#
    );
    assert_eq!((pin.definition_hash, pin.hash), (inner, Digest::of(outer.as_bytes())));
}

#[test]
fn every_edit_is_caught() {
    let mut item = item("release", &[("1.0.0", "Pays."), ("1.1.0", "Pays more.")]);
    retire(&mut item, 0);
    let text = file::render(&item);
    for (from, to, complaint) in [
        ("Pays more.", "Pays less.", "definition of 1.1.0"),
        ("9007199254740993", "9007199254740992", "definition of 1.0.0"),
        ("\"read\"", "\"irreversible\"", "`hash`"),
        ("1.1.0", "1.2.0", "`hash`"),
        ("pay/release", "pay/refund", "`hash`"),
        ("2026-01-02", "2026-01-03", "`hash`"),
        ("\"terms\": {}", "\"terms\": {\"open\": true}", "`hash`"),
        ("operator", "another", "`seal`"),
        ("\"name\": \"x\"", "\"name\": \"x\", \"name\": \"y\"", "duplicate"),
        ("\"format\": 1", "\"format\": 2", "newer pinwall"),
        ("\n  \"seal\"", "\n<<<<<<< HEAD\n  \"seal\"", "merge conflict"),
    ] {
        let problem = file::parse(text.replacen(from, to, 1).as_bytes()).unwrap_err();
        assert!(problem.contains(complaint), "{from}: {problem}");
    }
}

#[test]
fn every_moved_file_is_reported_at_once() {
    let (_dir, folder) = folder();
    commit(&folder, &["a", "b", "c"].map(|name| item(name, &[("1.0.0", "")])));
    fs::rename(folder.pins().join("pay/a.json"), folder.pins().join("pay/a.bak")).unwrap();
    fs::rename(folder.pins().join("pay/b.json"), folder.pins().join("b.json")).unwrap();
    fs::write(folder.pins().join("pay/.DS_Store"), "").unwrap();
    let Err(Error::Faults(faults)) = Pins::load(&folder) else { panic!("loaded") };
    assert_eq!(faults.iter().map(|fault| &fault.path).collect::<Vec<_>>(), ["pins/b.json", "pins/pay/a.bak"]);
}

#[test]
fn no_name_escapes_the_folder_or_shares_a_file() {
    let long = "x".repeat(5000);
    let names =
        ["get", "Get", "GET", "../../x", "..", ".", "", "_", "a/b", "a-b", "a b", "nul", "é", "\0", &long];
    let mut paths = BTreeSet::new();
    for kind in [ItemKind::Tool, ItemKind::Prompt, ItemKind::Resource] {
        for name in names.into_iter().chain(["get.prompt"]) {
            let path = pin_path(&ItemId::new("pay", kind, name));
            let file = path.strip_prefix("pins/pay/").unwrap();
            assert!(file.len() < 120 && !file.starts_with(['.', '-']) && !file.starts_with("nul."), "{file}");
            assert!(
                file.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-+.".contains(&byte)),
                "{file}"
            );
            assert!(paths.insert(path.to_lowercase()), "{path}");
        }
    }
}

#[test]
fn a_reader_never_sees_half_of_a_commit() {
    let (_dir, folder) = folder();
    let batch = |round: usize| -> Vec<_> {
        (0..12).map(|n| item(&format!("t{n}"), &[("1.0.0", &round.to_string())])).collect()
    };
    commit(&folder, &batch(0));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            (1..15).for_each(|round| commit(&folder, &batch(round)));
            done.store(true, Ordering::Relaxed);
        });
        while !done.load(Ordering::Relaxed) {
            let pins = Pins::load(&folder).unwrap();
            let hashes: Vec<_> = pins.items().map(|item| item.versions[0].definition_hash).collect();
            assert_eq!(hashes, [hashes[0]; 12]);
        }
    });
}

#[test]
fn a_crash_between_two_renames_loses_nothing() {
    let (_dir, folder) = folder();
    commit(&folder, &[item("a", &[("1.0.0", "")])]);
    fs::write(folder.pins().join("README.md"), "kept").unwrap();
    let set_aside = writer::Places::of(&folder).set_aside;
    fs::create_dir(set_aside.parent().unwrap()).unwrap();
    fs::rename(folder.pins(), &set_aside).unwrap();
    assert_eq!(Pins::load(&folder).unwrap().items().count(), 1);

    commit(&folder, &["b", "c"].map(|name| item(name, &[("1.0.0", "")])));
    assert_eq!(Pins::load(&folder).unwrap().items().count(), 3);
    assert!(folder.pins().join("README.md").exists() && !set_aside.parent().unwrap().exists());
}

#[test]
fn a_caller_gets_the_newest_version_that_the_upstream_can_honour() {
    let mut item = item("release", &[("1.0.0", "a"), ("1.1.0", "b"), ("2.0.0", "b"), ("3.0.0", "c")]);
    let served = |item: &PinnedItem, constraint: &str, text: &str| {
        let live = item.live_version(definition_hash(&definition(text)), &definition(text)).unwrap();
        let pin = item.select(Some(&constraint.parse().unwrap()), Some(live))?;
        Some((pin.version.to_string(), item.can_honour(pin, live)))
    };
    assert_eq!(served(&item, "*", "a"), Some(("1.0.0".into(), true)));
    assert_eq!(served(&item, "*", "b"), Some(("2.0.0".into(), true)));
    assert_eq!(served(&item, "=1.0.0", "b"), Some(("1.0.0".into(), true)));
    assert_eq!(served(&item, "^1.1", "a"), Some(("1.1.0".into(), false)));
    assert_eq!(served(&item, "^1", "c"), Some(("1.1.0".into(), false)));
    retire(&mut item, 3);
    assert_eq!(served(&item, "^3", "c"), None);
    assert_eq!(served(&item, "*", "c"), Some(("2.0.0".into(), false)));
}

#[test]
fn a_fetch_keeps_every_digit_and_what_it_skipped() {
    let (_dir, folder) = folder();
    let id = |name| ItemId::new("pay", ItemKind::Tool, name);
    let mut fetched = Fetched {
        varying: Default::default(),
        upstream: "pay".into(),
        tenant: None,
        time: jiff::Timestamp::UNIX_EPOCH,
        items: [(id("a"), definition("text"))].into(),
        skipped: vec![(Some(id("b")), "too large".into())],
    };
    assert_eq!(Fetched::load(&folder, "pay").unwrap(), None);
    fetched.save(&folder).unwrap();
    assert_eq!(Fetched::load(&folder, "pay").unwrap().as_ref(), Some(&fetched));
    assert_eq!(["a", "b", "c"].map(|name| fetched.lacks(&id(name))), [false, false, true]);
    fetched.skipped.push((None, "no name".into()));
    assert!(!fetched.lacks(&id("c")));

    fs::write(folder.state.join("fetched/pay.json"), r#"{"format":2}"#).unwrap();
    assert!(matches!(fetched.save(&folder), Err(Error::NewerFetch(_))));
}
