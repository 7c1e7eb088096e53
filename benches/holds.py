"""Counts how many ordinary tasks the data-flow rule lets finish with no hold, the first time and the second.

    python3 benches/holds.py target/release/pinwall target/ci/interop

The second argument is where `.ci/steps/interop` has installed the real servers. Chromium must be on the PATH.
The labels are those of docs/guides/labels.md, and only the company's own hosts are trusted. Each task has a caller of
its own, and an approver who grants every hold and trusts its destinations wherever that is possible. This script is
the servers' proxy and answers for every host, so nothing leaves the machine.
"""

import collections
import hashlib
import http.client
import http.server
import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import Any

from hold_tasks import Step, Task, tasks

REVISION = "2026-07-28"
GUIDE = Path(__file__).resolve().parent.parent / "docs/guides/labels.md"
PAGE = b"""<title>A page</title><h1>A page</h1><p>Some words, and then some more, so that there are enough to
read it in two parts.</p><a id="next" href="/next">Next</a><form action="/done"><input id="q" name="q">
<select id="state" name="state"><option>open</option><option>closed</option></select>
<button id="submit">Go</button></form><table><tr><td>1</td></tr></table>"""


class Pages(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = b"" if self.path.endswith("/robots.txt") else PAGE
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Site:
    def __init__(self, binary: str, folder: Path) -> None:
        self.command, self.folder = [binary, "-C", str(folder)], folder
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.port = int(listener.getsockname()[1])

    def run(self, *arguments: str, allowed: tuple[int, ...] = (0,)) -> str:
        done = subprocess.run([*self.command, *arguments], check=False, capture_output=True, text=True)
        if done.returncode not in allowed:
            sys.exit(f"pinwall {' '.join(arguments)}: {done.stdout}{done.stderr}")
        return done.stdout

    def install(self, servers: dict[str, list[str]], callers: int) -> None:
        settings = f'listen = "127.0.0.1:{self.port}"\n'
        policy = (
            '[teams.bench]\non_call = "bench@example.com"\n[flow]\ntrusted = ["http://*.corp.example/"]\n'
        )
        for name, (command, *arguments) in servers.items():
            settings += f'[upstreams.{name}]\ncommand = {json.dumps(command)}\nshare = "all"\n'
            settings += f"args = {json.dumps(arguments)}\n"
            policy += f'[access."{name}/*"]\nowner = "bench"\nscopes = ["all"]\nwrite_scopes = ["all"]\n'
        for number in range(callers):
            key = hashlib.sha256(f"key{number}".encode()).hexdigest()
            policy += f'[callers.agent{number}]\nscopes = ["all"]\nkeys = ["sha256:{key}"]\n'
        (self.folder / "policies").mkdir(parents=True)
        (self.folder / "pinwall.toml").write_text(settings)
        (self.folder / "policies/main.toml").write_text(policy)
        self.run("fetch")
        self.publish()
        rows = [row for row in GUIDE.read_text().splitlines() if row[1:].split("/")[0] in servers]
        (self.folder / "labels.toml").write_text("\n".join(["format = 2\n[items]\n[labels]", *rows]))
        self.run("publish", "--plan", "labels.toml", "--reviewer", "bench")

    def publish(self) -> None:
        """Takes the vendors' hints for classes, and accepts every finding."""
        by_class: dict[str, list[str]] = collections.defaultdict(list)
        for change in json.loads(self.run("diff", "--format", "json", allowed=(1,)))["changes"]:
            hints = change["definition"].get("annotations", {})
            reads = hints.get("readOnlyHint", ":" in change["item"])
            blocking = [it["rule"] for it in change["findings"] if it["severity"] == "block"]
            by_class["read" if reads else "write_non_idempotent"] += [
                change["item"],
                *(f"--accept={rule}" for rule in blocking),
            ]
        for side_effect, items in by_class.items():
            self.run("publish", *items, "--side-effect", side_effect, "--reviewer", "bench")

    def await_listener(self) -> None:
        for _ in range(300):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.1)
        sys.exit("the gateway did not start")

    def call(self, caller: int, step: Step) -> dict[str, Any]:
        reserved = "io.modelcontextprotocol/"
        meta = {f"{reserved}protocolVersion": REVISION, f"{reserved}clientCapabilities": {}}
        params = {"name": step[0], "arguments": step[1], "_meta": meta}
        headers = {
            "authorization": f"Bearer key{caller}",
            "content-type": "application/json",
            "accept": "application/json",
            "idempotency-key": str(uuid.uuid4()),
            "mcp-protocol-version": REVISION,
            "mcp-method": "tools/call",
            "mcp-name": step[0],
        }
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
        connection.request("POST", "/mcp", body, headers)
        answer = json.load(connection.getresponse())
        connection.close()
        return dict(answer.get("result") or sys.exit(f"{step}: {answer}"))

    def perform(self, caller: int, task: Task) -> list[str]:
        """Returns the tools that were held. Every step must succeed in the end."""
        held = []
        for step in task.steps:
            result = self.call(caller, step)
            if approval := result.get("_meta", {}).get("pinwall/error", {}).get("approvalId"):
                held.append(step[0])
                shown = json.loads(self.run("approvals", "show", approval, "--format", "json"))
                trust = ["--trust", "1d"] if shown["flow"]["reason"] == "untrusted" else []
                self.run("approvals", "grant", approval, "--by", "bench", *trust)
                result = self.call(caller, step)
            if result.get("isError"):
                sys.exit(f"{task.name}: {step}: {result}")
        return held


def make_project(work: Path) -> None:
    for folder in ("notes", "inbox"):
        (work / folder).mkdir(parents=True)
    for name in ("README.md", "inbox/letter-1.txt", "inbox/letter-2.txt"):
        (work / name).write_text("Some words.\n")
    (work / "app.toml").write_text("retries = 1\n")
    for command in (
        "init",
        "config user.name bench",
        "config user.email bench@example.com",
        "add .",
        "commit -m Start",
    ):
        subprocess.run(["git", "-C", str(work), *command.split()], check=True, capture_output=True)


def servers(installed: Path, work: str, proxy: str) -> dict[str, list[str]]:
    browser = [
        "--headless",
        "--executable-path",
        shutil.which("chromium") or "chromium",
        "--proxy-server",
        proxy,
    ]
    # Chromium's own sandbox refuses root.
    browser += ["--no-sandbox"] if os.getuid() == 0 else []
    return {
        "files": ["node", str(installed / "node_modules/filesystem-after/dist/index.js"), work],
        "git": [str(installed / "venv/bin/mcp-server-git"), "--repository", work],
        # With that flag it looks up no name.
        "fetch": [str(installed / "venv/bin/mcp-server-fetch"), "--proxy-url", proxy, "--allow-private-ips"],
        "browser": [str(installed / "node_modules/.bin/playwright-mcp"), *browser],
    }


def report(done: list[tuple[Task, list[str], list[str]]]) -> None:
    for task, first, second in done:
        if first or second:
            print(f"{task.name}: held {', '.join(first)}; then {', '.join(second) or 'nothing'}")
    print(f"\n{'':24}{'tasks':>6}{'first time':>14}{'second time':>14}   (finished with no hold)")
    for kind in [*dict.fromkeys(task.kind for task, _, _ in done), "all"]:
        rows = [holds for task, *holds in done if kind in (task.kind, "all")]
        free = [sum(not holds[turn] for holds in rows) for turn in (0, 1)]
        print(f"{kind:24}{len(rows):6}" + "".join(f"{f'{n} ({n / len(rows):.0%})':>14}" for n in free))


def main() -> None:
    binary, installed = (Path(argument).resolve() for argument in sys.argv[1:3])
    pages = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Pages)
    threading.Thread(target=pages.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory() as scratch:
        work, site = Path(scratch).resolve() / "work", Site(str(binary), Path(scratch) / "site")
        make_project(work)
        turns = [tasks(str(work), n) for n in (1, 2)]
        site.install(servers(installed, str(work), f"http://127.0.0.1:{pages.server_port}"), len(turns[0]))
        with subprocess.Popen(
            [*site.command, "serve"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as gateway:
            try:
                site.await_listener()
                first, second = ([site.perform(*numbered) for numbered in enumerate(turn)] for turn in turns)
            finally:
                gateway.terminate()
    report(list(zip(turns[0], first, second, strict=True)))


if __name__ == "__main__":
    main()
