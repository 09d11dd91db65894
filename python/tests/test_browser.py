"""Real shinychat, a real chatlas client and a real browser."""

import base64
import json
from pathlib import Path

import pytest
from driver import Server, Tab, exchanges
from playwright.sync_api import expect
from stand_in_model import StandInModel

import turntree

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501


@pytest.fixture
def new_server(tmp_path):
    model, servers = StandInModel(), []

    def make(**options):
        servers.append(Server(tmp_path, model, **options))
        return servers[-1]

    yield make
    for server in servers:
        server.kill()
    model.shutdown()
    model.server_close()


@pytest.fixture
def context(browser):
    context = browser.new_context(viewport={"width": 1000, "height": 1400})
    yield context
    context.close()


@pytest.mark.parametrize("first_store", ["default", "files"])
def test_screen_and_context_survive_a_kill(context, new_server, first_store):
    server = new_server().start(first_store)
    tab = Tab(context, server)
    tab.say("doomed")
    tab.new()
    tab.say("read the gauge")
    tab.attach("dot.png", "image/png", base64.b64decode(PIXEL))
    tab.say("a picture")
    tab.say("first wording")
    first_branch = server.model.requests[-1]["messages"]
    tab.edit("first wording", "second wording")
    tab.switch("Previous")
    tab.rename("read the gauge", "Tides")
    tab.delete("doomed")
    tab.expect_questions("read the gauge", "a picture", "first wording")
    screen = tab.messages.inner_text()

    server.restart("default")
    tab.load()
    tab.expect_titles("Tides")
    tab.expect_questions("read the gauge", "a picture", "first wording")
    expect(tab.messages).to_have_text(screen, use_inner_text=True)
    expect(tab.page.locator(".gauge")).to_have_css("color", "rgb(1, 2, 3)")
    expect(tab.messages.locator("img")).to_have_attribute("src", f"data:image/png;base64,{PIXEL}")
    assert tab.context("and now?")[-1] == "You said: first wording (6 messages came before.)"
    assert server.model.requests[-1]["messages"][:-2] == first_branch
    assert "high water" in str(first_branch)
    assert PIXEL in str(first_branch)

    tab.switch("Next")
    tab.expect_questions("read the gauge", "a picture", "second wording")
    assert tab.context("and here?")[-2] == "second wording"
    assert server.model.requests[-1]["messages"][:-3] == first_branch[:-1]
    assert (server.directory / ".shinychat/conversations/history.turntree").is_file()


def test_two_tabs_make_two_branches(context, new_server):
    server = new_server().start()
    left = Tab(context, server)
    left.say("shared")
    right = Tab(context, server)
    right.expect_questions("shared")
    left.say("from the left")
    right.say("from the right")
    right.say("right again")

    server.restart()
    left.load()
    left.expect_questions("shared", "from the right", "right again")
    assert left.context("which?") == exchanges("shared", "from the right", "right again")
    left.switch("Previous")
    left.expect_questions("shared", "from the left")
    expect(left.messages).to_contain_text("You said: from the left")
    assert left.context("and now?") == exchanges("shared", "from the left")


def test_an_idle_tab_that_clicks_new_changes_nothing(context, new_server):
    server = new_server().start()
    busy = Tab(context, server)
    busy.say("doomed")
    idle_on_deleted = Tab(context, server)
    idle_on_deleted.expect_questions("doomed")
    busy.new()
    busy.say("one")
    idle = Tab(context, server)
    idle.expect_questions("one")
    busy.say("two")
    busy.say("three")
    busy.rename("one", "Counting")
    busy.delete("doomed")

    idle.new()
    idle_on_deleted.new()

    fresh = Tab(context, server)
    fresh.expect_titles("Counting")
    fresh.open("Counting")
    fresh.expect_questions("one", "two", "three")
    assert fresh.context("four") == exchanges("one", "two", "three")


def test_an_erased_user_types_in_an_open_tab(context, new_server, location):
    tab = Tab(context, new_server().start(location))
    tab.say("private")
    with turntree.Store(location) as store:
        [owner] = store.partitions()
        assert store.delete_partition(owner) == 1
        tab.say("thanks")
        [entry] = store.list(owner)
        assert "private" not in json.dumps(store.get(owner, entry["id"], as_stored=True))
    tab.load()
    tab.expect_titles("thanks")
    tab.expect_questions("thanks")
    assert tab.context("and now?")[::2] == ["thanks"]


def test_a_second_rename_survives_a_stale_tabs_message(context, new_server, location):
    server = new_server().start(location)
    busy = Tab(context, server)
    busy.say("one")
    busy.rename("one", "First")
    stale = Tab(context, server)
    stale.expect_questions("one")
    busy.rename("First", "Second")
    stale.say("two")
    busy.load()
    busy.expect_titles("Second")
    busy.expect_questions("one", "two")


def test_two_workers_show_each_others_conversations(context, new_server, location):
    first, second = (Tab(context, new_server().start(location)) for _ in range(2))
    second.expect_titles()
    first.say("on the first")
    second.say("on the second")
    second.expect_titles("on the first", "on the second")
    second.open("on the first")
    assert second.context("moved over") == exchanges("on the first")
    first.load()
    first.expect_titles("on the first", "on the second")
    first.expect_questions("on the first", "moved over")


def test_the_example_runs_without_a_key(context, new_server):
    server = new_server(app=Path(__file__).parents[2] / "examples/shiny_app.py").start()
    tab = Tab(context, server)
    tab.say("hello")
    server.restart()
    tab.load()
    tab.say("again")
    expect(tab.messages).to_contain_text("You said: again (2 messages came before.)")
