"""Every program and command in the docs runs, or is in `NOT_RUN`. `manual.py` says how."""

import asyncio
import json
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
from conftest import lacking
from manual import ROOT, Reader, run, shell, tokens

import turntree

PAGES = ["README.md", "CHANGELOG.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
ADA = ("chat", "ada@example.com")

# How each command or block that does not run here begins, and why it does not.
NOT_RUN = {
    r"(pip|npm|cargo) install|cargo add|R CMD INSTALL": "it installs, and needs a registry",
    r"scripts/(test|build-r)|R CMD check": "it is a part of the run that these tests are in",
    r"scripts/(soak|fuzz|package)": "it takes many minutes",
    r"(scripts/with-postgres )?(python|Rscript) benches/|cargo bench|npm run bench": "a benchmark",
    r"cargo doc": "it opens a browser; .ci/run builds the same pages",
    r"cargo run --example backend": "it compiles; the same program is a doctest in src/lib.rs",
    r"server <- function": "it needs a shinychat for R with history, which is not released",
}
COMMAND = re.compile(r"(pip|npm|cargo|python3?|Rscript|R|node|uvicorn|shiny) |(scripts|\.ci)/")

# The tour builds and runs the command with Cargo. Here it gets the one that is built already.
CARGO = """#!/usr/bin/env bash
[ "$1" = build ] || { while [ "$1" != -- ]; do shift; done; exec turntree "${@:2}"; }
"""


def is_excused(code):
    return any(re.match(pattern, code) for pattern in NOT_RUN)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")
    Path("bin").mkdir()
    Path("bin/cargo").write_text(CARGO)
    Path("bin/cargo").chmod(0o755)
    for programs in (Path(sys.executable).parent, tmp_path / "bin"):
        monkeypatch.setenv("PATH", str(programs), prepend=os.pathsep)
    for name in ("TURNTREE_KEY", "CONNECT_CONTENT_DATA_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")


def import_samples(store):
    run("turntree", "import", store, "examples/history")


def graph_builder():
    graphs = pytest.importorskip("langgraph.graph")

    def model(state):
        return {"messages": [("assistant", "At 12:40.")]}

    return graphs.StateGraph(graphs.MessagesState).add_node(model).add_edge(graphs.START, "model")


@pytest.fixture
def chatgpt_export():
    def node(parent, role, text):
        content = {"content_type": "text", "parts": [text]}
        return {"parent": parent, "message": {"author": {"role": role}, "content": content}}

    mapping = {
        "question": node(None, "user", "Tide?"),
        "answer": node("question", "assistant", "Low."),
        "retry": node("question", "assistant", "High."),
    }
    chat = {"id": "c", "title": "Tides", "create_time": 1.8e9, "current_node": "retry"}
    with zipfile.ZipFile("chatgpt-export.zip", "w") as export:
        export.writestr("conversations.json", json.dumps([{**chat, "mapping": mapping}]))


# Each of these fixtures is named for a page. It gives what the page assumes that the reader has,
# and afterwards checks what the page's code leaves behind.


@pytest.fixture
def page_shinychat():
    from chatlas import ChatOpenAICompletions
    from shiny.express._stub_session import ExpressStubSession
    from shiny.session import session_context

    client = ChatOpenAICompletions(base_url="http://127.0.0.1", api_key="unused", model="unused")
    with session_context(ExpressStubSession()):
        yield {"client": client}


@pytest.fixture
def page_readme(page_shinychat, chatgpt_export):
    return {**page_shinychat, "builder": graph_builder()}


@pytest.fixture
def page_langgraph():
    builder = graph_builder()
    from langgraph.checkpoint.sqlite import SqliteSaver

    old = {"configurable": {"thread_id": "old"}}
    with SqliteSaver.from_conn_string("checkpoints.db") as saver:
        builder.compile(checkpointer=saver).invoke({"messages": [("user", "Wind?")]}, old)
    names = {"builder": builder}
    yield names
    assert names["graph"].get_state(old).values["messages"][0].content == "Wind?"


@pytest.fixture
def page_openai_agents():
    from agents import Agent, SQLiteSession, set_tracing_disabled
    from agents.testing import ScriptedModel, assistant_message

    set_tracing_disabled(True)
    old = SQLiteSession("old", "sessions.db")
    asyncio.run(old.add_items([{"role": "user", "content": "Wind?"}]))
    old.close()
    yield {"agent": Agent(name="Tides", model=ScriptedModel([[assistant_message("At 12:40.")]]))}
    assert "Wind?" in run("turntree", "show", "chats.turntree", "old")


@pytest.fixture
def page_formats(chatgpt_export):
    yield {}
    assert "Tides" in Path("my-chats/index.html").read_text()
    assert "High." in Path("ada.md").read_text()


@pytest.fixture
def page_migration():
    shutil.copytree("examples/history", ".shinychat/conversations")
    with turntree.Store("chats.turntree") as store:
        store.append(ADA, store.create(ADA, "c"), "Tide?", ["High."], [{"content": "High."}])
    yield {}
    [record] = Path("history").glob("*/*/c/record.json")
    assert json.loads(record.read_text())["schema_version"] == 1
    with turntree.Store("chats.turntree") as store:
        assert store.entry(ADA, "c")["schema"] == 1


@pytest.fixture
def page_operating():
    yield {}
    with turntree.Store("monday.turntree") as backup, turntree.Store("chats.turntree") as store:
        assert len(backup.list(ADA)) == 2
        assert [entry["id"] for entry in store.list(ADA)] == ["c_tides"]
        assert store.list(("chat", "guest")) == []


@pytest.fixture
def page_encryption():
    shutil.copytree("examples/history", ".shinychat/conversations")
    import_samples("plain.turntree")
    Path("next.key").write_text("5e" * 32)
    yield {}
    first = Path("chats.key").read_text()
    for path, key, count in [
        ("encrypted.turntree", first, 3),
        ("next.turntree", "5e" * 32, 1),
        ("decrypted.turntree", None, 1),
        (".shinychat/conversations/history.turntree", first, 3),
    ]:
        with turntree.Store(path, key=key) as store:
            assert store.stats()["conversations"] == count


@pytest.fixture
def page_postgresql(monkeypatch):
    if not (server := os.environ.get("TURNTREE_TEST_POSTGRES")):
        lacking("there is no PostgreSQL server; run under scripts/with-postgres")
    import_samples("chats.turntree")
    run("psql", server, "-qXc", "CREATE SCHEMA chats; CREATE ROLE app")
    url = f"{server}?options=-csearch_path%3Dchats"
    monkeypatch.setenv("DATABASE_URL", url)
    yield {}
    with turntree.Store(f"{url}%20-crole%3Dapp") as store:
        store.create(ADA)
        assert store.stats()["conversations"] == 5
    run("psql", server, "-qXc", "DROP SCHEMA chats CASCADE; DROP ROLE app")


@pytest.fixture
def page_r(monkeypatch):
    if not (ROOT / "target/r/turntree").exists():
        lacking("the R package is not built; run scripts/test-r first")
    monkeypatch.setenv("R_LIBS", str(ROOT / "target/r"), prepend=os.pathsep)
    return {}


@pytest.fixture
def page_reports():
    if not shutil.which("node"):
        lacking("there is no node on PATH")
    names = {}
    yield names
    said = [message["content"] for message in names["store"].transcript(ADA, "c_1")]
    assert said == ["Tide?", "High.", "And at six?"]


@pytest.fixture
def page_file():
    import_samples("chats.turntree")
    yield {}
    assert "Planning a sail" in run("turntree", "show", "rescued.turntree", "c_tides")


@pytest.fixture
def names(page, request):
    fixture = "page_" + Path(page).stem.lower().replace("-", "_")
    return request.getfixturevalue(fixture) if fixture in globals() else {}


@pytest.mark.parametrize("page", PAGES)
async def test_a_page_does_what_it_says(page, names):
    await Reader(page, names, is_excused).read()


def inline_code():
    return {t.content for page in PAGES for t in tokens(page) if t.type == "code_inline"}


def test_a_subcommand_in_a_sentence_exists_with_its_options():
    mentions = [code for code in inline_code() if code.startswith("turntree ")]
    # These two are tables in the file.
    commands = set(mentions) - {"turntree log", "turntree changes"}
    assert commands
    for command in commands:
        assert "Usage:" in shell(f"{command} --help")


def test_any_other_command_in_a_sentence_is_listed():
    assert [code for code in inline_code() if COMMAND.match(code) and not is_excused(code)] == []


def test_what_is_not_run_names_files_that_exist():
    for page in PAGES:
        for path in re.findall(r"\b(?:benches|scripts)/[\w./-]*\w", (ROOT / page).read_text()):
            assert (ROOT / path).exists(), f"{page} names {path}"


def anchors(page):
    parts = list(tokens(page))
    titles = (parts[at + 1].content for at, part in enumerate(parts) if part.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for link in filter(None, (t.attrGet("href") or t.attrGet("src") for t in tokens(page))):
        if not link.startswith("https://"):
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            assert target.exists(), link
            assert not anchor or anchor in anchors(target), link


@pytest.mark.parametrize(
    "wrong",
    [
        "```\nturntree --help\n```",
        "    turntree --help",
        "```python\nassert 1 == 2\n```",
        "```sh\nturntree nonsense\ntrue\n```",
        "```console\n$ echo one\ntwo\n```",
        "```python\nprint([1])\n```\n```json\n[2]\n```",
        "```rust\nfn main() {}\n```",
    ],
)
async def test_a_wrong_or_untested_block_is_noticed(wrong, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(wrong)
    with pytest.raises(AssertionError):
        await Reader(page, {}, is_excused).read()
