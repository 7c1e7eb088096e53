"""Scores tool search and plain BM25 on public labelled queries.

Usage: tool_relevance.py PINWALL metatool|livemcpbench CHECKOUT [MODEL]

CHECKOUT is one of HowieHwong/MetaTool or icip-cas/LiveMCPBench. MODEL is a value for `[search] model`, with
a folder given by its absolute path. When pinwall starts it with `vendor FILE`, this script is the vendor.
"""

import csv
import json
import math
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

Tool = dict[str, Any]
# Each has the served names of the right tools, and none if no tool is right.
Questions = list[tuple[str, list[str]]]
Benchmark = tuple[dict[str, list[Tool]], dict[str, Questions]]

HITS = 5
QUERIES_A_TOOL = 5
POLICY = "teams.bench.on_call = 'bench@example.com'\ncallers.agent.scopes = ['all']\n"


def plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "-", name)


def metatool(checkout: Path) -> Benchmark:
    described = json.loads((checkout / "dataset/plugin_des.json").read_bytes())
    tools = [
        {"name": plain(name), "description": text, "inputSchema": {"type": "object"}}
        for name, text in described.items()
    ]
    asked: defaultdict[str, list[str]] = defaultdict(list)
    with (checkout / "dataset/data/all_clean_data.csv").open(encoding="utf-8", newline="") as rows:
        for row in csv.DictReader(rows):
            asked[row["Tool"]].append(row["Query"])
    spaced = [
        (queries[at * len(queries) // QUERIES_A_TOOL], [f"meta_{plain(name)}"])
        for name, queries in asked.items()
        for at in range(QUERIES_A_TOOL)
    ]
    judged = json.loads((checkout / "dataset/tmp_dataset/Task1.json").read_bytes())
    needless: Questions = [(case["query"], []) for case in judged if case["label"] == "negative"]
    return {"meta": tools}, {"five for each tool": spaced, "requests that need no tool": needless}


def livemcpbench(checkout: Path) -> Benchmark:
    published = (checkout / "tools/LiveMCPTool/tools.json").read_text(encoding="utf-8")
    # One schema has this keyword in draft 4's form, which its own draft forbids.
    entries = json.loads(published.replace('"exclusiveMinimum": true', '"exclusiveMinimum": 0'))
    servers: dict[str, list[Tool]] = {}
    served: defaultdict[str, list[str]] = defaultdict(list)
    for name, server in (pair for entry in entries for pair in entry["tools"].items()):
        servers[plain(name)] = [as_listed(tool) for tool in server["tools"]]
        for tool in server["tools"]:
            served[tool["name"]].append(f"{plain(name)}_{plain(tool['name'])}")
    steps: Questions = []
    tasks: Questions = []
    for task in json.loads((checkout / "annotated_data/all_annotations.json").read_bytes()):
        doing, using = (numbered(task["Annotator Metadata"][key]) for key in ("Steps", "Tools"))
        tasks += [(task["Question"], served[tool]) for tool in using if tool in served]
        if len(doing) == len(using):
            steps += [(step, served[tool]) for step, tool in zip(doing, using, strict=True) if tool in served]
    return servers, {"steps": steps, "whole tasks": tasks}


def as_listed(tool: Tool) -> Tool:
    kept = {key: tool[key] for key in ("description", "inputSchema") if tool[key]}
    return kept | {"name": plain(tool["name"])}


def numbered(text: str) -> list[str]:
    return [re.sub(r"^\s*\d+\.", "", line).strip() for line in text.splitlines() if line.strip()]


def words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W_a-zA-Z]", text)]


def bm25(servers: dict[str, list[Tool]]) -> Callable[[str], list[str]]:
    """A tool's name, description and parameters are one text. Identifiers are split into words."""
    texts = {}
    for server, tools in servers.items():
        for tool in tools:
            parts = [server, tool["name"], tool.get("description", "")]
            for name, schema in tool["inputSchema"].get("properties", {}).items():
                parts += [name, schema.get("description") or ""]
            texts[f"{server}_{tool['name']}"] = Counter(words(" ".join(parts)))
    usual = sum(counts.total() for counts in texts.values()) / len(texts)
    postings: defaultdict[str, list[tuple[str, float]]] = defaultdict(list)
    for name, counts in texts.items():
        bulk = 1.2 * (0.25 + 0.75 * counts.total() / usual)
        for word, count in counts.items():
            postings[word].append((name, count / (count + bulk)))

    def search(query: str) -> list[str]:
        scores: defaultdict[str, float] = defaultdict(float)
        for found in (postings[word] for word in words(query)):
            rarity = math.log1p((len(texts) - len(found) + 0.5) / (len(found) + 0.5))
            for name, strength in found:
                scores[name] += rarity * strength
        return sorted(scores, key=lambda name: -scores[name])[:HITS]

    return search


def install(site: Path, servers: dict[str, list[Tool]], model: str) -> None:
    settings, policy = f"search.model = {json.dumps(model)}\n" if model else "", POLICY
    for server, tools in servers.items():
        listing = site / f"{server}.json"
        listing.write_text(json.dumps(tools))
        arguments = json.dumps([str(Path(__file__).resolve()), "vendor", str(listing)])
        settings += f"[upstreams.{server}]\ncommand = {json.dumps(sys.executable)}\nargs = {arguments}\n"
        policy += f"[access.'{server}/*']\nowner = 'bench'\nscopes = ['all']\n"
    (site / "pinwall.toml").write_text(settings)
    (site / "policies").mkdir()
    (site / "policies/main.toml").write_text(policy)


def vendor(listing: Path) -> None:
    about = {"name": listing.stem, "version": "1"}
    results: dict[str, Any] = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": json.loads(listing.read_bytes())},
    }
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            result = results.get(request["method"])
            error: Any = {"code": -32601, "message": "Method not found"}
            answer = {"result": result} if result else {"error": error}
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)


def main(binary: str, benchmark: str, checkout: str, model: str = "") -> None:
    servers, sets = {"metatool": metatool, "livemcpbench": livemcpbench}[benchmark](Path(checkout))
    baseline = bm25(servers)
    with tempfile.TemporaryDirectory() as site:

        def pinwall(*arguments: str) -> bytes:
            done = subprocess.run([binary, "-C", site, *arguments], stdout=subprocess.PIPE, check=False)
            if done.returncode:
                sys.exit(f"pinwall {arguments[0]} failed\n{done.stdout.decode()}")
            return done.stdout

        install(Path(site), servers, model)
        pinwall("fetch")
        pinwall("publish", *(f"{server}/*" for server in servers), "--side-effect=read", "--reviewer=bench")
        for title, questions in sets.items():
            file = Path(site, "questions.json")
            file.write_text(json.dumps([{"question": text, "tool": right} for text, right in questions]))
            report = json.loads(pinwall("eval", str(file), "--format=json"))
            if questions[0][1]:
                figure = f"recall@{HITS}"
                theirs = sum(not set(right).isdisjoint(baseline(text)) for text, right in questions)
                ours = sum(answer["found"] for answer in report["answers"])
            else:
                figure, ours = "empty results", report["right"]
                theirs = sum(not baseline(text) for text, _ in questions)
            print(
                f"{title}, {len(questions)} queries, {report['tools']} tools: {figure}",
                f"{theirs / len(questions):.2f} by plain BM25, {ours / len(questions):.2f} by pinwall",
            )


if __name__ == "__main__":
    if sys.argv[1:2] == ["vendor"]:
        vendor(Path(sys.argv[2]))
    elif len(sys.argv) in (4, 5):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
