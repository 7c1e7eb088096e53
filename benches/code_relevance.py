"""Scores `pinwall servers code`, ripgrep and plain BM25 on semble's labelled queries.

Usage: code_relevance.py PINWALL LABELS.json CHECKOUT [FOLDER]

LABELS.json is one of benchmarks/annotations/ in MinishLab/semble. Its benchmarks/repos.json gives the
commit to check out and the folder to search. `rg` must be on the PATH.
"""

import json
import math
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path

Search = Callable[[str], list[str]]

META = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
}


def words(text: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", text)]


def rg(root: Path, *arguments: str) -> list[str]:
    found = subprocess.run(["rg", *arguments, "."], cwd=root, capture_output=True, text=True, check=False)
    return sorted(line.removeprefix("./") for line in found.stdout.splitlines())


def ripgrep(root: Path, query: str) -> list[str]:
    """Files by how many times any word of three letters or more occurs."""
    patterns = [f"-e{word}" for word in query.split() if len(word) > 2] or [f"-e{query}"]
    counts = [line.rsplit(":", 1) for line in rg(root, "-iF", "--count-matches", *patterns)]
    return [path for path, count in sorted(counts, key=lambda pair: -int(pair[1]))]


def bm25(root: Path, lines_each: int) -> Search:
    """Identifiers are split into words, and a file ranks where its best piece does."""
    pieces = []
    for path in rg(root, "-l", "."):
        lines = (root / path).read_text(errors="replace").splitlines()
        for start in range(0, len(lines), lines_each):
            pieces.append((path, Counter(words(" ".join(lines[start : start + lines_each])))))
    holders = Counter(word for _, counts in pieces for word in counts)
    usual = sum(counts.total() for _, counts in pieces) / len(pieces)

    def weight(word: str, counts: Counter[str]) -> float:
        rarity = math.log1p((len(pieces) - holders[word] + 0.5) / (holders[word] + 0.5))
        return rarity * counts[word] / (counts[word] + 1.2 * (0.25 + 0.75 * counts.total() / usual))

    def search(query: str) -> list[str]:
        scored = [(-sum(weight(word, counts) for word in words(query)), path) for path, counts in pieces]
        return [path for score, path in sorted(scored) if score < 0]

    return search


def pinwall(server: subprocess.Popen[str], query: str) -> list[str]:
    assert server.stdin and server.stdout
    params = {"name": "search_code", "arguments": {"query": query, "limit": 10}, "_meta": META}
    request = {"jsonrpc": "2.0", "id": query, "method": "tools/call", "params": params}
    print(json.dumps(request), file=server.stdin, flush=True)
    hits = json.loads(server.stdout.readline())["result"]["structuredContent"]["hits"]
    return [hit["path"] for hit in hits]


def ndcg(paths: list[str], wanted: set[str]) -> float:
    """Over the first ten different files."""
    gains = [1 / math.log2(rank + 2) for rank in range(10)]
    found = sum(gain for gain, path in zip(gains, dict.fromkeys(paths), strict=False) if path in wanted)
    return found / sum(gains[: len(wanted)])


def main(binary: str, labels: str, checkout: str, folder: str = "") -> None:
    root, cases = Path(checkout, folder).resolve(), json.loads(Path(labels).read_text())
    command = [binary, "servers", "code", "--root", str(root)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        systems: dict[str, Search] = {
            "ripgrep": lambda query: ripgrep(root, query),
            "BM25, whole files": bm25(root, sys.maxsize),
            "BM25, 40 lines": bm25(root, 40),
            "search_code": lambda query: pinwall(server, query),
        }
        for name, search in systems.items():
            total = 0.0
            for case in cases:
                paths = [str(Path(folder, path)) for path in search(case["query"])]
                total += ndcg(paths, {*case["relevant"], *case["secondary"]})
            print(f"{name}: nDCG@10 {total / len(cases):.3f} over {len(cases)} queries")


if __name__ == "__main__":
    if len(sys.argv) not in (4, 5):
        sys.exit(__doc__)
    main(*sys.argv[1:])
