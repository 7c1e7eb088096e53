use super::Tree;

/// `«` and `»` mark what reading `Till.open` must return, and `§` the line that a search must give.
const SAMPLES: [(&str, &str); 7] = [
    (
        "a.rs",
        "//! Tills.\nimpl<T> Shop for books::Till<T> {\n    fn shut() {} // no\n«    /// Opens.\n    #[inline]\n§    fn open() {\n        go();\n    }\n»}\n",
    ),
    (
        "a.py",
        "class Till:\n«    # Opens.\n    @cached\n    @other(1)\n§    def open(self):\n        \"\"\"Doc.\"\"\"\n»\n    def shut(self): pass\n",
    ),
    (
        "a.ts",
        "export class Till {\n  shut() {}\n«  /** Opens. */\n  @logged()\n§  async open(): Promise<void> {\n  }\n»}\n",
    ),
    ("a.tsx", "namespace Till {\n«  /** Opens. */\n§  export const open = () => (\n    <b />\n  );\n»}\n"),
    ("a.js", "function Till() {}\n\n«// Opens.\n§Till.prototype.open = function () {\n};\n»"),
    ("a.go", "package a\n\n// Far away.\n\n«// Opens.\n§func (t *Till[T]) open() {\n}\n»func open() {}\n"),
    (
        "A.java",
        "class Till {\n  int cash;\n«  /** Opens. */\n  @Override\n§  public void open() {\n  }\n»}\n",
    ),
];

#[test]
fn each_language_gives_qualified_names_and_whole_definitions() {
    for (path, marked) in SAMPLES {
        let tree = Tree::of(&[(path, &marked.replace(['«', '§', '»'], ""))]);
        let line = 1 + marked.split('§').next().unwrap().matches('\n').count();
        assert_eq!(tree.search("Till.open")[0], format!("{path}:{line} Till.open"));
        let expected = marked.split(['«', '»']).nth(1).unwrap().replace('§', "");
        assert_eq!(tree.read("Till::open").split_once('\n').unwrap().1, expected, "{path}");
    }
}

#[test]
fn broken_and_deeply_nested_code_is_still_searched() {
    let deep = format!("const x = {}needle{}", "[\n".repeat(20_000), "]".repeat(20_000));
    let tree = Tree::of(&[("deep.js", &deep), ("cut.rs", "fn whole() {}\nfn cut( {{ \n"), ("empty.go", "")]);
    assert_eq!(tree.search("needle"), ["deep.js:20001 x"]);
    assert_eq!(tree.search("whole"), ["cut.rs:1 whole"]);
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let (tree, text) = (Tree::of(&[("plain.txt", "")]), "\u{feff}# café\r\ndef größe():\r\n    pass\r\n");
    let utf16 = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes().to_vec(), utf16] {
        tree.site.write("tree/a.py", bytes);
        assert_eq!(tree.read("größe"), "a.py:1-3 größe\n# café\ndef größe():\n    pass\n");
    }
}
