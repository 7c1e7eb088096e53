//! Times `pinwall servers code` on a million generated lines in five languages.
//!
//! `cargo bench --bench code`; `PINWALL_BIN` names another binary.

use std::{
    env,
    error::Error,
    fs,
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::{Value, json};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const LINES: usize = 1_000_000;
const METHODS_EACH: usize = 30;
const ROUNDS: usize = 21;
const SYLLABLES: [&str; 16] = [
    "ba", "cor", "den", "fi", "gal", "hum", "jo", "kel", "lin", "mor", "nu", "pat", "ris", "sol", "tu", "ven",
];

/// A file's ending, its start, a method, and its end. `TYPE` and `NAME` are filled in, and `@` with any word.
const LANGUAGES: [[&str; 4]; 5] = [
    [
        "rs",
        "pub struct TYPE;\n\nimpl TYPE {\n",
        "    /// Returns the @ of a @, unless the @ is empty.\n    pub fn NAME(&self, @: u64) -> Option<u64> {\n        let @ = self.@_@(@)?;\n        if @ > self.@ {\n            return @(@, \"@\");\n        }\n        Some(@ + 1)\n    }\n\n",
        "}\n",
    ],
    [
        "py",
        "class TYPE:\n",
        "    def NAME(self, @):\n        \"\"\"Returns the @ of a @, unless the @ is empty.\"\"\"\n        @ = self.@_@(@)\n        if @ > self.@:\n            return @(@, \"@\")\n        return @ + 1\n\n",
        "",
    ],
    [
        "ts",
        "export class TYPE {\n",
        "  /** Returns the @ of a @, unless the @ is empty. */\n  NAME(@: number): number {\n    const @ = this.@_@(@);\n    if (@ > this.@) {\n      return @(@, \"@\");\n    }\n    return @ + 1;\n  }\n\n",
        "}\n",
    ],
    [
        "go",
        "package shop\n\ntype TYPE struct{}\n\n",
        "// Returns the @ of a @, unless the @ is empty.\nfunc (it *TYPE) NAME(@ int) int {\n\t@ := it.@_@(@)\n\tif @ > it.@ {\n\t\treturn @(@, \"@\")\n\t}\n\treturn @ + 1\n}\n\n",
        "",
    ],
    [
        "java",
        "public class TYPE {\n",
        "  /** Returns the @ of a @, unless the @ is empty. */\n  public int NAME(int @) {\n    int @ = this.@_@(@);\n    if (@ > this.@) {\n      return @(@, \"@\");\n    }\n    return @ + 1;\n  }\n\n",
        "}\n",
    ],
];

fn main() -> Result<()> {
    let tree = tempfile::tempdir()?;
    let (files, bytes) = generate(tree.path())?;
    println!("{LINES} lines, {files} files, {} MB", bytes / 1_000_000);

    let began = Instant::now();
    let binary = env::var("PINWALL_BIN").unwrap_or_else(|_| env!("CARGO_BIN_EXE_pinwall").into());
    let mut command = Command::new(binary);
    command.args(["servers", "code", "--root"]).arg(tree.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut server = command.spawn()?;
    let (mut input, output) = server.stdin.take().zip(server.stdout.take()).ok_or("no pipes")?;
    let mut answers = BufReader::new(output).lines();
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {},
    });
    let mut id = 0;
    let mut call = move |tool: &str, arguments: &Value| -> Result<Duration> {
        id += 1;
        let params = json!({"name": tool, "arguments": arguments, "_meta": meta});
        let request =
            json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}).to_string();
        let began = Instant::now();
        writeln!(input, "{request}")?;
        let answer = answers.next().ok_or("the server stopped")??;
        // Every question here has an answer that names a file.
        if answer.contains("part") { Ok(began.elapsed()) } else { Err(answer.into()) }
    };
    call("search_code", &json!({"query": "Type7"}))?;
    println!("from the start to the first answer: {:.2?}", began.elapsed());

    let questions = [
        ("search, a name", "search_code", json!({"query": "Type2000"})),
        (
            "search, a phrase",
            "search_code",
            json!({"query": "how does the babaden of a bafigal reach the cornutu"}),
        ),
        ("search, words in every function", "search_code", json!({"query": "returns unless empty"})),
        ("read_symbol", "read_symbol", json!({"symbol": "Type2000"})),
        ("repo_map", "repo_map", json!({})),
        ("search after an edit", "search_code", json!({"query": "edited"})),
    ];
    for (label, tool, arguments) in questions {
        let mut times = Vec::new();
        for round in 0..ROUNDS {
            if label.ends_with("edit") {
                fs::write(tree.path().join("part0/new.py"), format!("def edited(): return {round}\n"))?;
            }
            times.push(call(tool, &arguments)?);
        }
        times.sort();
        println!("{label}: median {:.1?}, slowest {:.1?}", times[ROUNDS / 2], times[ROUNDS - 1]);
    }
    drop(call);
    server.wait()?;
    Ok(())
}

/// Returns how many files and bytes it wrote.
fn generate(root: &Path) -> Result<(usize, usize)> {
    let mut random = fastrand::Rng::with_seed(1);
    // A few words are common and most are rare, as in real code.
    let mut word = || {
        let rank = 4096_f64.powf(random.f64()) as usize - 1;
        [8, 4, 0].map(|shift| SYLLABLES[(rank >> shift) & 15]).concat()
    };
    let (mut lines, mut files, mut bytes) = (0, 0, 0);
    while lines < LINES {
        let [ending, start, method, end] = LANGUAGES[files % LANGUAGES.len()];
        let template = [start, &method.replace("NAME", "@_@").repeat(METHODS_EACH), end].concat();
        let mut text = String::new();
        for c in template.replace("TYPE", &format!("Type{files}")).chars() {
            if c == '@' { text += &word() } else { text.push(c) }
        }
        let folder = root.join(format!("part{}", files / 20));
        fs::create_dir_all(&folder)?;
        fs::write(folder.join(format!("{}{files}.{ending}", word())), &text)?;
        (lines, files, bytes) = (lines + text.lines().count(), files + 1, bytes + text.len());
    }
    Ok((files, bytes))
}
