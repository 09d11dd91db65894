"""The example backend, in a real browser."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from driver import exchanges
from playwright.sync_api import expect
from test_reply import eventually

import turntree

APP = Path(__file__).parents[2] / "examples/chat_app"


class Server:
    """Its socket outlives its process, so a request waits until the next one is ready."""

    def __init__(self, location):
        self.location, self.socket = location, socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.socket.getsockname()[1]}/"

    def start(self):
        fd, environment = self.socket.fileno(), {**os.environ, "STORE": str(self.location)}
        command = [sys.executable, "-m", "uvicorn", "app:app", f"--fd={fd}", "--log-level=warning"]
        self.process = subprocess.Popen(command, cwd=APP, env=environment, pass_fds=[fd])

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def server(location):
    server = Server(location)
    server.start()
    with server.socket:
        yield server
        server.kill()


class Tab:
    def __init__(self, browser, url):
        self.page = browser.new_page()
        self.page.goto(url)
        self.settle()

    def settle(self):
        expect(self.page.locator("main")).to_have_attribute("aria-busy", "false")

    def send(self, text):
        self.page.get_by_label("Message").fill(text)
        self.page.keyboard.press("Enter")

    def say(self, text):
        self.send(text)
        self.settle()

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).last.click()
        self.settle()

    def reload(self):
        self.page.reload()
        self.settle()

    def texts(self, selector="article p"):
        return self.page.locator(selector).all_inner_texts()


def test_two_tabs_and_a_killed_server(browser, server):
    left = Tab(browser, server.url)
    left.say("shared")
    right = Tab(browser, left.page.url)
    left.say("left <b>")
    right.say("right")
    assert right.texts() == exchanges("shared", "right")
    right.click("Previous version")
    assert right.texts() == exchanges("shared", "left <b>")
    right.page.once("dialog", lambda dialog: dialog.accept("harbour crane"))
    right.click("Edit")
    right.click("Regenerate")
    assert right.texts() == exchanges("shared", "harbour crane")
    assert "4 / 4" in right.texts("footer")[-1]

    right.click("Pin")
    right.click("New chat")
    right.say("other")
    assert right.texts("#chats button") == ["shared", "Unpin", "other", "Pin"]
    right.page.get_by_label("Search").fill("CRANE harbour")
    right.click("harbour crane")
    assert right.texts() == exchanges("shared", "harbour crane")

    long = " ".join(["word"] * 2000)
    left.send(long)
    with turntree.Store(server.location) as store:
        owner, id = ("chat", "guest"), left.page.url.split("#")[1]
        eventually(lambda: store.turns(owner, id)[-1]["content"].startswith("You said: word word"))
    server.kill()
    expect(left.page.get_by_role("alert")).not_to_be_empty()
    server.start()
    left.reload()
    *before, partial = left.texts()
    assert before == [*exchanges("shared", "left <b>"), long]
    assert partial.startswith("You said: word word")
    assert "unfinished" in left.texts("footer")[-1]
    left.say("go on")
    assert left.texts()[-1] == "You said: go on (6 messages came before.)"
