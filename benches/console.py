"""Times the console's pages with 10,000 tools, and a million each of audit records, calls and approvals.

    python3 benches/console.py target/release/pinwall [RECORDS]

The gateway writes the log itself, for calls that this script makes. The script is also the vendor.
"""

import hashlib
import http.client
import json
import re
import socket
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

UPSTREAMS, TOOLS_EACH, CALLERS = 20, 500, 50
RUNS = 5
BATCH = 100
REVISION = "2026-07-28"
PAGES = [
    "/",
    "/approvals",
    "/catalog",
    "/catalog?q=ledger+499",
    "/catalog/item?id=vendor0/search_1",
    "/catalog/matrix",
    "/catalog/view?caller=agent0",
    "/drift",
    "/audit",
    "/audit?caller=nobody",
    "/audit?event=outage",
]


def tool(upstream: str, number: int, changed: bool) -> dict[str, Any]:
    about = f"Finds the entries in the ledger {number} of {upstream} that match every given filter."
    fields = {name: {"type": "string", "description": f"The {name}. {about}"} for name in "abcdef"}
    limit = {"type": "integer", "maximum": 50 if changed else 100}
    schema = {"type": "object", "properties": {**fields, "limit": limit}}
    return {"name": f"search_{number}", "description": about, "inputSchema": schema}


def vendor(upstream: str) -> None:
    """Once the file `released` exists, one tool in a hundred has changed."""
    released = Path("released").exists()
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": upstream, "version": "1"},
        },
        "tools/list": {"tools": [tool(upstream, n, released and n % 100 == 99) for n in range(TOOLS_EACH)]},
        "tools/call": {"content": []},
    }
    for line in sys.stdin:
        request = json.loads(line)
        if "id" in request:
            result = results.get(request["method"])
            answer = {"result": result} if result else {"error": {"code": -32601, "message": "Not found"}}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def install(folder: Path, pinwall: list[str], port: int, admin: int) -> None:
    names = [f"vendor{number}" for number in range(UPSTREAMS)]
    settings = f'listen = "127.0.0.1:{port}"\n[admin]\nlisten = "127.0.0.1:{admin}"\n'
    policy = '[teams.bench]\non_call = "bench@example.com"\n'
    for name in names:
        arguments = json.dumps([str(Path(__file__).resolve()), "vendor", name])
        settings += f"[upstreams.{name}]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n"
        policy += f'[access."{name}/*"]\nowner = "bench"\nscopes = ["read"]\n'
    for number in range(CALLERS):
        key = hashlib.sha256(f"key{number}".encode()).hexdigest()
        policy += f'[callers.agent{number}]\nscopes = ["read"]\nkeys = ["sha256:{key}"]\n'
    (folder / "policies").mkdir()
    (folder / "pinwall.toml").write_text(settings)
    (folder / "policies/main.toml").write_text(policy)
    publish = ["publish", *(f"{name}/*" for name in names), "--side-effect", "read", "--reviewer", "bench"]
    for command in (["fetch"], publish):
        subprocess.run(pinwall + command, check=True, capture_output=True)
    (folder / "released").touch()


def call(limit: int) -> bytes:
    reserved = "io.modelcontextprotocol/"
    meta = {f"{reserved}protocolVersion": REVISION, f"{reserved}clientCapabilities": {}}
    params = {"name": "vendor0_search_1", "arguments": {"limit": limit}, "_meta": meta}
    body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params})
    return (
        "POST /mcp HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer key0\r\n"
        f"content-type: application/json\r\nmcp-protocol-version: {REVISION}\r\nmcp-method: tools/call\r\n"
        f"mcp-name: vendor0_search_1\r\ncontent-length: {len(body)}\r\n\r\n{body}"
    ).encode()


def fill_log(port: int, records: int) -> None:
    """Few calls are refused, since a flood of refusals would be counted in one record."""
    batch = call(1000) + call(1) * (BATCH - 1)
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        for _ in range(records // BATCH):
            connection.sendall(batch)
            answers = b""
            while answers.count(b"HTTP/1.1 ") < BATCH:
                piece = connection.recv(1 << 20)
                if not piece:
                    sys.exit("the gateway hung up")
                answers += piece


def fill_store(path: Path, rows: int) -> str:
    """Adds settled calls and approvals that have expired undecided. Returns the id of an approval."""
    newest = time.time_ns() // 1000 << 11
    numbers = f"WITH RECURSIVE made (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM made LIMIT {rows})"
    origin = "caller, item, version, pin, args_hash, action"
    values = "'agent0', 'vendor0/search_1', '1.0.0', zeroblob(32), zeroblob(32), randomblob(32)"
    with closing(sqlite3.connect(path, timeout=60)) as store:
        store.executescript(f"""
            {numbers} INSERT INTO calls (id, slot, state, held_until, hold, keyed, {origin})
            SELECT {newest} - n, randomblob(16), 'done', 0, 0, 1, {values} FROM made;
            {numbers} INSERT INTO approvals (id, principal, request, state, expires, ttl, arguments, {origin})
            SELECT {newest} - n, zeroblob(32), randomblob(32), 'pending', 0, 0, x'7b7d', {values} FROM made;
        """)
    return f"{newest:016x}"


class Browser:
    def __init__(self, port: int, link: str) -> None:
        self.connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
        self.connection.request(
            "POST", "/sign-in", link.split("?")[1], {"origin": f"http://127.0.0.1:{port}"}
        )
        welcome = self.connection.getresponse()
        welcome.read()
        self.cookie = welcome.headers["set-cookie"].split(";")[0]

    def milliseconds(self, path: str) -> float:
        """Until the page is complete: one that asks to be refreshed is asked for again."""
        start = time.perf_counter()
        while True:
            self.connection.request("GET", path, headers={"cookie": self.cookie})
            page = self.connection.getresponse()
            if page.status != 200:
                sys.exit(f"{path} gave {page.status}")
            while page.read(1 << 20):
                pass
            if "refresh" not in page.headers:
                return (time.perf_counter() - start) * 1000


def resident(process: int) -> str:
    kilobytes = re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return f"{int(kilobytes[0]) // 1024} MiB resident"


def measure(browser: Browser, approval: str) -> None:
    for path in ["/", "/audit/chains", "/audit/export?format=csv"]:
        print(f"{path + ', the first time':44}{browser.milliseconds(path):7.0f} ms")
    for path in [*PAGES, f"/approvals/{approval}"]:
        print(f"{path:44}{statistics.median(browser.milliseconds(path) for _ in range(RUNS)):7.0f} ms")


def main(binary: str, records: str = "1000000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        pinwall, port, admin = [str(Path(binary).resolve()), "-C", folder], free_port(), free_port()
        install(Path(folder), pinwall, port, admin)
        with subprocess.Popen([*pinwall, "serve"], stderr=subprocess.DEVNULL) as gateway:
            try:
                time.sleep(10)
                fill_log(port, int(records))
                time.sleep(3)
                approval = fill_store(Path(folder, ".pinwall/store.sqlite"), int(records))
                written = sum(path.stat().st_size for path in Path(folder).glob(".pinwall/audit/*.jsonl"))
                print(f"{written >> 20} MiB of records; before the first page, {resident(gateway.pid)}")
                link = subprocess.run([*pinwall, "console"], check=True, capture_output=True, text=True)
                measure(Browser(admin, link.stdout.strip()), approval)
                time.sleep(5)
                print(f"five seconds after the last, {resident(gateway.pid)}")
            finally:
                gateway.terminate()


if __name__ == "__main__":
    if sys.argv[1:2] == ["vendor"]:
        vendor(sys.argv[2])
    elif len(sys.argv) in (2, 3):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
