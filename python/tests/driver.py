"""A Shiny server in a process of its own, and a tab that uses its chat as a person would."""

import os
import re
import socket
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import expect
from stand_in_model import text_of

APP = Path(__file__).with_name("browser_app.py")

expect.set_options(timeout=30_000)


class Server:
    def __init__(self, directory, model, app=APP):
        self.directory, self.model, self.app, self.process = directory, model, app, None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"

    def start(self, store="default"):
        environment = {**os.environ, "STORE": str(store), "MODEL_URL": self.model.url}
        environment.pop("CONNECT_CONTENT_DATA_DIR", None)
        command = [sys.executable, "-m", "shiny", "run", "--no-dev-mode", f"--port={self.port}"]
        self.process = subprocess.Popen([*command, self.app], cwd=self.directory, env=environment)
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return self
            time.sleep(0.05)
        raise RuntimeError("the app did not start")

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def restart(self, store="default"):
        self.kill()
        self.start(store)


class Tab:
    def __init__(self, context, server):
        self.page, self.server = context.new_page(), server
        self.lists = self.inputs = 0
        self.page.on("websocket", self._watch)
        self.messages = self.page.locator(".shiny-chat-messages-content")
        self.questions = self.messages.locator(".shiny-chat-user-message")
        self.load()

    def _watch(self, socket):
        socket.on("framereceived", self._count_lists)
        socket.on("framesent", self._count_inputs)

    def _count_inputs(self, frame):
        self.inputs += "_user_input" in frame

    def _count_lists(self, frame):
        self.lists += '"history_update"' in frame

    def _settled(self, action):
        """Act, then wait for the list of conversations that the server sends after each save."""
        before = self.lists
        action()
        deadline = time.monotonic() + 60
        while self.lists == before:
            assert time.monotonic() < deadline, "the server sent no list of conversations"
            self.page.wait_for_timeout(20)

    def load(self):
        self._settled(lambda: self.page.goto(self.server.url))

    def say(self, text):
        self._settled(lambda: self._send(text))

    def _send(self, text):
        """Type until the page sends it. While it is still changing, it can drop what is typed."""
        box, before = self.page.get_by_role("textbox", name="Chat message"), self.inputs
        for _ in range(4):
            box.fill(text)
            box.press("Enter")
            deadline = time.monotonic() + 10
            while time.monotonic() < deadline:
                if self.inputs > before:
                    return
                self.page.wait_for_timeout(20)
        raise AssertionError("the page sent no message")

    def attach(self, name, mime, content):
        file = {"name": name, "mimeType": mime, "buffer": content}
        self.page.locator("input[type=file]").set_input_files(file)
        expect(self.page.get_by_label(f"Remove {name}")).to_be_attached()

    def edit(self, old, new):
        question = self.questions.filter(has_text=old)
        question.hover()
        question.get_by_label("Edit message").click()
        self.page.locator(".shiny-chat-edit-box [role=textbox]").fill(new)
        self._settled(self.page.get_by_label("Save and resend").click)

    def switch(self, direction):
        self._settled(self.page.get_by_label(f"{direction} version").click)

    def _drawer(self):
        drawer = self.page.locator(".shiny-chat-history-drawer")
        expect(drawer).to_have_count(0)
        self.page.locator(".shiny-chat-history-trigger").click()
        return drawer

    def _close_drawer(self):
        self.page.get_by_label("Close history").click()

    def _menu(self, title, choice):
        item = self._drawer().locator(".shiny-chat-history-item", has_text=title)
        item.hover()
        item.get_by_label("Conversation actions").click()
        self.page.locator(".shiny-chat-history-menu").get_by_text(choice).click()

    def new(self):
        self._settled(self._drawer().get_by_label("New conversation").click)

    def open(self, title):
        self._settled(
            self._drawer().locator(".shiny-chat-history-item-select", has_text=title).click
        )

    def rename(self, title, new):
        self._menu(title, "Rename")
        box = self.page.get_by_label("Rename conversation")
        box.fill(new)
        self._settled(lambda: box.press("Enter"))
        self._close_drawer()

    def delete(self, title):
        self._menu(title, "Delete")
        self._settled(self.page.get_by_label("Confirm delete").click)
        self._close_drawer()

    def expect_titles(self, *titles):
        shown = self._drawer().locator(".shiny-chat-history-item-title")
        expect(shown).to_have_count(len(titles))
        assert sorted(shown.all_inner_texts()) == sorted(titles)
        self._close_drawer()

    def expect_questions(self, *texts):
        expect(self.questions).to_contain_text([re.compile(re.escape(text)) for text in texts])
        expect(self.questions).to_have_count(len(texts))

    def context(self, probe):
        """Send `probe`, and give the text of what the model was sent before it."""
        self.say(probe)
        *earlier, last = self.server.model.requests[-1]["messages"]
        assert text_of(last) == probe
        return [text_of(message) for message in earlier]


def exchanges(*questions):
    """The context after these questions and the stand-in's answers."""
    answer = "You said: {} ({} messages came before.)".format
    return [text for at, said in enumerate(questions) for text in (said, answer(said, 2 * at))]
