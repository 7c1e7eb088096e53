use serde_json::json;

use super::*;
use crate::json::Value;

const TRUSTED: [&str; 10] = [
    "*@example.com",
    "audit@partner.example",
    "*@*.corp.example",
    "https://*.example.com/",
    "https://git.example/ours",
    "http://127.0.0.1:8080/",
    "http://[::1]/",
    "#general",
    "DE89 3704",
    "4711",
];

fn judge(sends_to: &[&str], arguments: serde_json::Value) -> Option<Hold> {
    let trusted = TRUSTED.iter().map(|entry| entry.parse().unwrap()).collect();
    let flow = Flow { mode: Mode::Enforce, exposed: Exposed::ByView, confirm: Confirm::Approver, trusted };
    let sends_to = SendsTo::Arguments(sends_to.iter().map(|path| path.parse().unwrap()).collect());
    flow.judge(&Labels { sends_to, ..Labels::default() }, Value::from(arguments).to_text().raw())
}

fn reason(sends_to: &[&str], arguments: serde_json::Value) -> Option<Reason> {
    judge(sends_to, arguments).map(|hold| hold.reason)
}

/// The cases for which `is_right` is false, so that one run shows them all.
fn wrong<'a>(cases: &[&'a str], is_right: impl Fn(&str) -> bool) -> Vec<&'a str> {
    cases.iter().copied().filter(|case| !is_right(case)).collect()
}

fn in_body(body: &str) -> Option<Hold> {
    judge(&["to"], json!({"to": "#general", "body": body}))
}

#[test]
fn an_entry_covers_the_plain_spellings_of_its_destinations() {
    let cases = [
        "ben@example.com",
        "Ben.O'Neil+news@EXAMPLE.com",
        "audit@partner.example",
        "ben@eu.corp.example",
        "https://wiki.example.com",
        "HTTPS://A.B.Example.com:443/x?y=1#z",
        "https://wiki.example.com/../x",
        "https://wiki.example.com/next.js/Q3%20Plan%2C%20(final).docx?web=1",
        "https://wiki.example.com/login?next=https%3A%2F%2Fdocs.example.com%2F",
        "https://git.example/ours",
        "https://git.example/ours/repo?tab=1",
        "http://127.0.0.1:8080/a",
        "http://[::1]",
        "#general",
        "DE89 3704",
    ];
    assert_eq!(wrong(&cases, |to| judge(&["to"], json!({"to": to})).is_none()), [""; 0]);
}

#[test]
fn a_near_miss_is_not_trusted_and_its_entry_holds_no_data() {
    for (to, entry) in [
        ("kim@notexample.com", "kim@notexample.com"),
        ("kim@mail.example.com", "kim@mail.example.com"),
        ("kim@corp.example", "kim@corp.example"),
        ("kim@example.com.other.example", "kim@example.com.other.example"),
        ("sales@partner.example", "sales@partner.example"),
        ("https://example.com/?secret", "https://example.com/"),
        ("https://wikiexample.com/secret", "https://wikiexample.com/"),
        ("http://wiki.example.com/", "http://wiki.example.com/"),
        ("https://wiki.example.com:8443/", "https://wiki.example.com:8443/"),
        ("https://wiki.xn--exmple-cua.com/", "https://wiki.xn--exmple-cua.com/"),
        ("https://git.example/oursx", "https://git.example/oursx"),
        ("https://git.example/theirs/repo/?secret#a", "https://git.example/theirs/repo"),
        ("https://wiki.example.com/go?to=https://other.example/secret", "https://other.example/"),
        ("https://wiki.example.com/go?to=https%253A%252F%252Fother.example", "https://other.example/"),
        ("https://wiki.example.com/go?to=other.example%2Fsecret", "https://other.example/"),
        ("https://wiki.example.com/,https://other.example/", "https://other.example/"),
        ("#General", "#General"),
    ] {
        let expected =
            Hold { reason: Reason::Untrusted, destinations: vec![entry.into()], unclear: Vec::new() };
        assert_eq!(judge(&["to"], json!({"to": to})), Some(expected), "{to}");
        assert!(entry.parse::<Trusted>().is_ok(), "{entry}");
    }
}

#[test]
fn no_entry_is_offered_for_the_whole_of_a_site_that_is_trusted_in_part() {
    let cases = [
        "https://git.example",
        "https://git.example//?secret",
        "https://git.example/a*",
        "https://git.example/ours/../theirs",
        "https://git.example/ours/%2e%2e%2ftheirs",
        "https://git.example/ours/%252e%252e/theirs",
        "https://git.example/ours/..;/theirs",
    ];
    assert_eq!(wrong(&cases, |to| reason(&["to"], json!({"to": to})) == Some(Reason::WholeSite)), [""; 0]);
}

#[test]
fn a_plain_integer_is_a_name() {
    assert_eq!(reason(&["to"], json!({"to": 4711})), None);
    assert_eq!(judge(&["to"], json!({"to": -4712})).unwrap().destinations, ["-4712"]);
}

#[test]
fn what_parsers_could_differ_on_is_unclear() {
    let cases = [
        "Ben <ben@example.com>",
        "ben@example.com, ann@example.com",
        "kim@other.example@example.com",
        "\"kim@other.example\"@example.com",
        "kim%other.example@example.com",
        "other.example!kim@example.com",
        "ben@example.com\nBcc: kim",
        "ben@example.com.",
        " ben@example.com",
        "ben@exаmple.com",
        "mailto:ben@example.com",
        "https://wiki.example.com@other.example/",
        "https://secret@wiki.example.com/",
        "https://wiki.example.com\\@other.example/",
        "https://wiki.example.com/a\\b",
        "https://wiki.example.com./",
        "https://wiki.ｅxample.com/",
        "https://wiki.%65xample.com/",
        "https://wiki.example.com:0443/",
        "https://wiki.exam\tple.com/",
        "https://wiki.example.com/ other",
        "https:/wiki.example.com/",
        "https:///wiki.example.com/",
        "http://0x7f.1:8080/",
        "wiki.example.com/secret",
        "file:///etc/passwd",
        "#general,#public",
    ];
    assert_eq!(wrong(&cases, |to| reason(&["to"], json!({"to": to})) == Some(Reason::Unclear)), [""; 0]);
    for to in [json!(4711.0), json!(1_u64 << 53), json!(true), json!({"email": "ben@example.com"})] {
        assert_eq!(reason(&["to"], json!({"to": to})), Some(Reason::Unclear), "{to}");
    }
}

#[test]
fn links_are_found_in_every_form_that_a_client_makes_live() {
    let cases = [
        "see https://other.example",
        "![](https://other.example/a.png)",
        "[x]: <HTTP://other.example>",
        "<img src=//other.example>",
        "<img src='\\\\other.example\\a'>",
        "<img src=/\\other.example>",
        "![](//2130706433)",
        "![](//16843009:80)and",
        "<img src=//０x1010101.>",
        "![](//other。example)",
        "<https://other.example|https://wiki.example.com>",
        "[https://wiki.example.com/a](https://other.example)",
        "[a](https://wiki.example.com/a)other.example/b",
        "www.other.example",
        "请看WWW.other.example",
        "other.example/a",
        "other.example?a",
        "other.example:81/a",
        "other.example./a",
        "other.example//a",
        "_other.example/a_",
        "notes/other.example/a",
        "пример.рф/a",
        "192.0.2.1/a",
        "s3://bucket",
        "https:other.example",
        "https:\\\\other.example",
        "https:///other.example",
        "https&#58;&#x2f&sol;other&period;example",
        "https\\://other\\.example",
        "\"https:\\/\\/other.example\"",
        "https\\u003a\\u002f\\u002fother\\u002eexample",
        "other.example\u{200b}/a",
        "<a href=\"ht\ntps:\n/\t/other.\nexample\">",
        "<a href=ht&#10;tps:other.example>",
        "<a href=\"https://wiki.example.com\n.other.example\">",
        "<a href = 'https://wiki.example.com @other.example'>",
        "<a href=\"https://wiki.example.com&quot; @other.example\">",
        "<a href=https://wiki.example.com&#32;&commat;other.example>",
        "[a](<https://wiki.example.com\\> @other.example>)",
        "[a](https://wiki.example.com\u{a0}@other.example)",
        "[a](https://wiki.example.com().other.example)",
        "https://wiki.example.com\\.other.example",
        "https://wiki.example.com。other。example",
        "https://wiki.example.com\"@other.example",
        "https://.other.example",
        "https://git.example/ours/a|/../../theirs",
        "<a href=\"https://git.example/ours/ /../../theirs\">",
        "[a](mailto:kim@other.example?body=x)",
        "mailto:ben@example.com?cc=kim%40other.example",
        "mailto:?to=kim@other.example",
        "other.example?_=secret",
        "other.example?.x",
        "other.example?*x",
        "other.example?~x",
        "other.example?'x",
        "→192.0.2.1/a",
        "→_192.0.2.1/a",
        "请看@www.other.example",
        "[a](https://git.example/ours_)",
        "[a]( //git.example/ours. 'b')",
        "[a]: https://git.example/ours!",
        "<https://git.example/ours_>",
        "<img src=\"https://git.example/ours.\">",
        "<img src = '&#104;ttps://git.example/ours.'>",
        "<img src=\"https://git.example/ours|x/a\">",
        "<img src=\"https://git.example/ours x/a\">",
        "<img src=https://git.example/ours.>",
        "<img src=\\\"https:\\/\\/git.example\\/ours.\\\">",
        "<meta content='0;url=https://wiki.example.com @other.example'>",
        "background:url(https://git.example/ours.)",
        "www.other.example@example.com",
        "www.smith@other.example/a",
        "www.smith@other.example#a",
        "kim@www.other.example#a",
        "@www.other.example",
        "https://wiki.example.com,ben@example.com",
        "https://wiki.example.com\",\"b\":\"kim@other.example",
        "https://wiki.example.com\",\".other.example:443",
        "https://wiki.example.com/a,other.example/b",
        "https://wiki.example.com/a→other.example/b",
        "https://wiki.example.com/a&#10;other.example/b",
        "https://wiki.example.com/#/a=//other.example",
        "https://wiki.example.com/#/go?to=other.example/a",
        "wiki.example.com/(www.other.example)",
        "/www.other.example",
        "/a:other.example/b",
        "/请看other.example/b",
        "/a,//other.example",
    ];
    assert_eq!(wrong(&cases, |body| in_body(body).is_some()), [""; 0]);
    assert!(judge(&["to"], json!({"to": "#general", "a": [{"https://other.example": 1}]})).is_some());
}

#[test]
fn a_host_outside_ascii_is_unclear() {
    let cases = [
        "i❤.ws/secret",
        "😀.example/a",
        "other。example/a",
        "请看other．example?a",
        "other.example｡/a",
        "www。other。example",
        "192。0。2。1/a",
        "other.இந்தியா/a",
        "cafe\u{301}.example/a",
    ];
    assert_eq!(wrong(&cases, |body| in_body(body).is_some_and(|it| it.reason == Reason::Unclear)), [""; 0]);
}

#[test]
fn ordinary_text_and_trusted_links_pass() {
    let cases = [
        "Is it in main.rs? See src/main.rs:12, README.md#install and/or v1.2/v1.3, e.g./i.e. 1.5/2.",
        "Ask kim@other.example, or (kim@other.example?)",
        "// a comment\n//TODO\n/// docs\nlet a = b // c + (d)//1000;",
        "file:///srv/a.txt and C:\\Users\\kim\\a.txt",
        "iVBORw0KGgo+//9j/4AAQ//SkZJRg==",
        "Links begin with https:// or \"http://\". Over HTTP: 200. Awww. 100% & more",
        "https://wiki.example.com. (https://wiki.example.com), **https://wiki.example.com**; https://wiki.example.com?",
        "[plan](https://wiki.example.com/plan), [https://wiki.example.com](https://wiki.example.com)",
        "<a href=\"https://wiki.example.com\" title=\"a b\">the plan</a>",
        "<a href='https://wiki.example.com/a b?x=1&amp;y=2'>plan</a>",
        "<https://git.example/ours|ours> <mailto:ben@example.com|Ben> mailto:ben@example.com?subject=Hi",
        "{\"url\":\"https://wiki.example.com\",\"n\":1}",
        "www.example.com, or...wiki.example.com/plan",
        "请看https://wiki.example.com。 See.https://wiki.example.com—it helps",
        "今天开会。请带上笔记本/电脑。已经完成了。CI/CD也好了。请看README。然后提交/推送。好吗?是的",
        "確認しました。明日/明後日に伺います。サーバー。TCP/IPの設定です．はい/いいえ",
        "Done✅ 20°C/68°F, €1.50/kg, main.rs→lib.rs, **main.rs?**",
        "www.smith@other.example, <www.x+a@example.com>; kim@www.other.example. (kim@www.other.example)",
        "https://wiki.example.com/wiki/A,B/index.php?title=x https://wiki.example.com/a;v=1/index.php?x=1",
        "https://wiki.example.com/#/app.html?x=1 https://wiki.example.com#!/app.html?x=1",
        "https://wiki.example.com/files/www.zip",
        "{\"a\":\"https://wiki.example.com\",\"b\":\"main.rs\"}",
        "/home/kim.lee/notes.txt and `/etc/nginx.conf/x`",
        "https://git.example/ours. (https://git.example/ours.) [a](https://git.example/ours). <https://git.example/ours>",
        "[a](https://git.example/ours/a_(b)_ \"c\") <a href=\"https://git.example/ours\">b</a>, <a href=https://git.example/ours>",
        "<a href=\"https://wiki.example.com/go?to=https://git.example/ours\"> print(\"https://wiki.example.com is down\")",
    ];
    assert_eq!(wrong(&cases, |body| in_body(body).is_none()), [""; 0]);
}

#[test]
fn a_path_reaches_every_value_that_a_server_could_take_for_it() {
    let (ben, kim) = (json!({"email": "ben@example.com"}), json!({"email": "kim@other.example"}));
    for path in ["/to/email", "/to/*/email", "/to/0/email"] {
        assert_eq!(reason(&[path], json!({"to": [ben, ben]})), None, "{path}");
        assert_eq!(reason(&[path], json!({"to": [ben, kim]})), Some(Reason::Untrusted), "{path}");
        assert_eq!(reason(&[path], json!({"to": [ben, "ann@example.com"]})), Some(Reason::Unclear), "{path}");
        assert_eq!(reason(&[path], json!({"to": [ben, {}, null]})), None, "{path}");
        for other in
            [json!({"id": "U9"}), json!({"email": "", "id": "U9"}), json!({"Email": "ann@example.com"})]
        {
            assert_eq!(reason(&[path], json!({"to": [ben, other]})), Some(Reason::Unclear), "{path} {other}");
        }
    }
    assert_eq!(reason(&["/to/email", "/to/id"], json!({"to": [ben, {"id": "#general"}]})), None);
    let both = ["to", "copies"];
    assert_eq!(reason(&both, json!({"to": "#general", "copies": ""})), None);
    assert_eq!(reason(&both, json!({"to": "#general", "COPIEſ": "#public"})), Some(Reason::Untrusted));
    for unfilled in [json!({}), json!({"to": null, "copies": [""]}), json!({"To": "#general"})] {
        assert_eq!(reason(&both, unfilled), Some(Reason::NoDestination));
    }
}

#[test]
fn too_much_to_list_or_to_search_is_held() {
    let many = Vec::from_iter((0..60).map(|n| format!("kim{n}@other.example")));
    assert_eq!(reason(&["to"], json!({"to": many})), Some(Reason::TooMany));
    assert_eq!(in_body(&"https://wiki.example.com/a ".repeat(10_000)), None);
    assert_eq!(in_body(&"https://wiki.example.com/a,".repeat(10_000)).unwrap().reason, Reason::Unclear);
    assert_eq!(in_body(&"a=b(c,'d');".repeat(100_000)), None);
    assert_eq!(in_body(&"](&#".repeat(100_000)).unwrap().reason, Reason::Unclear);
}

#[test]
fn an_entry_that_would_not_mean_what_it_says_is_refused() {
    let cases = [
        "*",
        "",
        "*.example.com",
        "acme/*",
        "kim*@example.com",
        "*@*",
        "@*.example.com",
        "https://*/",
        "https://*example.com/",
        "https://*.0.0.1/",
        "https://example.com/*",
        "https://example.com/a?b",
        "https://example.com/a/../b",
        "https://bücher.example/",
        "example.com/docs",
        "www.example.com",
    ];
    assert_eq!(wrong(&cases, |entry| entry.parse::<Trusted>().is_err()), [""; 0]);
}
