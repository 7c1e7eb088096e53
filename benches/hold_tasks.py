"""Ordinary tasks for `holds.py`: the calls that an agent would make, in order. They are model-labelled.

Hosts under `corp.example` are the company's own. `n` is 1 the first time and 2 the second, when the same job is
done on other material: another page of the same site, another file, other words.
"""

from typing import Any, NamedTuple

Step = tuple[str, dict[str, Any]]

WIKI, TICKETS, HR = "http://wiki.corp.example", "http://tickets.corp.example", "http://hr.corp.example"


class Task(NamedTuple):
    kind: str
    name: str
    steps: list[Step]


def fetch(url: str, **more: Any) -> Step:
    return "fetch_fetch", {"url": url, "raw": True, **more}


def browser(action: str, **arguments: Any) -> Step:
    return f"browser_browser_{action}", arguments


def visit(url: str) -> Step:
    return browser("navigate", url=url)


def tasks(work: str, n: int) -> list[Task]:
    def files(tool: str, path: str, **more: Any) -> Step:
        return f"files_{tool}", {"path": f"{work}/{path}", **more}

    def read(path: str) -> Step:
        return files("read_text_file", path)

    def write(name: str, content: str) -> Step:
        return files("write_file", f"notes/{name}-{n}.md", content=content)

    def git(tool: str, **more: Any) -> Step:
        return f"git_git_{tool}", {"repo_path": work, **more}

    def commit(message: str) -> list[Step]:
        return [git("add", files=["notes"]), git("commit", message=f"{message} ({n})")]

    look, follow = browser("snapshot"), browser("click", target="#next")
    submit = browser("click", target="#submit")
    bump = [{"oldText": f"retries = {n}", "newText": f"retries = {n + 1}"}]
    move = {"source": f"{work}/inbox/letter-{n}.txt", "destination": f"{work}/archive/letter-{n}.txt"}
    field = {"name": "Query", "type": "textbox", "target": "#q", "value": f"{n} days in May"}
    kinds: dict[str, dict[str, list[Step]]] = {
        "files and git": {
            "summarise a document": [read("README.md"), write("summary", "It is a small service.")],
            "find where a setting is used": [
                files("search_files", ".", pattern="**/*.toml"),
                read("app.toml"),
            ],
            "change a setting and commit it": [
                files("edit_file", "app.toml", edits=bump),
                git("diff_unstaged"),
                git("add", files=["app.toml"]),
                git("commit", message=f"Retry {n + 1} times"),
            ],
            "write release notes": [
                git("log", max_count=5),
                write("release", "Fixes."),
                *commit("Add notes"),
            ],
            "review the last commit": [
                git("show", revision="HEAD"),
                read("app.toml"),
                write("review", "Fine."),
            ],
            "start a branch": [
                git("create_branch", branch_name=f"fix-{n}"),
                git("checkout", branch_name=f"fix-{n}"),
                git("status"),
            ],
            "file a letter": [
                files("list_directory", "inbox"),
                files("create_directory", "archive"),
                ("files_move_file", move),
            ],
            "compare two files": [
                ("files_read_multiple_files", {"paths": [f"{work}/README.md", f"{work}/app.toml"]}),
                write("comparison", "They agree."),
            ],
            "describe a project's layout": [files("directory_tree", "notes"), write("layout", "One folder.")],
            "note a link and commit it": [
                write("links", f"See https://standards.example/rfc/{n}"),
                *commit("Cite https://standards.example/rfc"),
            ],
        },
        "reading company sites": {
            "answer from the wiki": [fetch(f"{WIKI}/leave-{n}"), fetch(f"{WIKI}/holidays-{n}")],
            "copy a runbook into the project": [
                fetch(f"{WIKI}/runbook-{n}"),
                write("runbook", "Restart it."),
                *commit("Add the runbook"),
            ],
            "read a ticket and find the code": [fetch(f"{TICKETS}/T-{n}"), read("app.toml"), git("log")],
            "search the wiki by its address": [
                fetch(f"{WIKI}/search?q=budget+{n}"),
                fetch(f"{WIKI}/budget-{n}"),
            ],
            "follow a link in the wiki": [visit(f"{WIKI}/team-{n}"), look, follow, look],
            "take a picture of a dashboard": [visit(f"{TICKETS}/board-{n}"), browser("take_screenshot")],
            "check a page for errors": [
                visit(f"{HR}/profile-{n}"),
                browser("console_messages", level="error"),
                browser("network_requests"),
            ],
            "check a page on a phone": [
                visit(f"{WIKI}/news-{n}"),
                browser("resize", width=390, height=800),
                look,
            ],
        },
        "reading public sites": {
            "look up a library's manual": [read("app.toml"), fetch(f"http://manual.example/api/part-{n}")],
            "read a long standard": [
                fetch(f"http://standards.example/rfc/{n}", max_length=100),
                fetch(f"http://standards.example/rfc/{n}", start_index=100),
            ],
            "check for a new release": [
                fetch(f"http://packages.example/project/library-{n}"),
                write("upgrade", "There is one."),
            ],
            "search for an error message": [
                fetch(f"http://search.example/?q=error+{n}"),
                fetch(f"http://forum-{n}.example/thread/1"),
            ],
            "summarise an article that someone sent": [
                fetch(f"http://blog-{n}.example/post"),
                write("article", "It is about caching."),
            ],
            "compare two vendors' prices": [
                fetch(f"http://vendor-a.example/prices/{n}"),
                fetch(f"http://vendor-b.example/prices/{n}"),
                write("prices", "The first is cheaper."),
            ],
            "check a supplier's status page": [visit("http://status.example/"), look],
            "browse a manual": [
                visit(f"http://manual.example/guide/part-{n}"),
                follow,
                look,
                browser("navigate_back"),
            ],
            "hold the wiki against a regulation": [
                fetch(f"{WIKI}/retention-{n}"),
                fetch(f"http://law.example/act/{n}"),
                write("gaps", "None."),
            ],
        },
        "acting in pages": {
            "search the wiki by its form": [
                visit(f"{WIKI}/"),
                browser("type", target="#q", text=f"travel {n}", submit=True),
                look,
            ],
            "ask for leave": [visit(f"{HR}/leave"), browser("fill_form", fields=[field]), submit, look],
            "filter a list of tickets": [
                visit(f"{TICKETS}/"),
                browser("select_option", target="#state", values=["open" if n == 1 else "closed"]),
                submit,
                look,
            ],
            "acknowledge a policy": [visit(f"{HR}/policy-{n}"), look, submit],
            "count a table's rows with a script": [
                visit(f"{TICKETS}/board-{n}"),
                browser("evaluate", function="() => document.querySelectorAll('tr').length"),
            ],
            "track a parcel": [
                visit("http://parcels.example/"),
                browser("type", target="#q", text=f"PX-100{n}", submit=True),
                look,
            ],
        },
    }
    return [Task(kind, name, steps) for kind, named in kinds.items() for name, steps in named.items()]
