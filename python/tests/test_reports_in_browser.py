"""js/reporter.js in Chromium, reporting to a store over a websocket."""

import copy
import json
import random
import socket
import threading
from pathlib import Path

import pytest
from websockets.sync.server import serve

import turntree

P = ("chat", "ada")
FILES = {
    "/": (Path(__file__).with_name("report_page.html"), "text/html"),
    "/reporter.js": (Path(__file__).parents[2] / "js/reporter.js", "text/javascript"),
}
WORDS = ["tide", "harbour", "crème", "潮", "noon", '"gauge"', "a", "the", "🌊", "line\n"]


def message(role, content, **rest):
    return {"role": role, "segments": [{"content": content, "content_type": "markdown"}], **rest}


class Server:
    """`drop` cuts the next report's connection, "before" or "after" the report is applied."""

    def __init__(self, store):
        self.store, self.reports, self.resyncs, self.drop = store, [], 0, None
        store.create(P, "c")

    def file(self, connection, request):
        if request.path not in FILES:
            return None
        path, kind = FILES[request.path]
        response = connection.respond(200, path.read_text(encoding="utf-8"))
        del response.headers["Content-Type"]
        response.headers["Content-Type"] = kind
        return response

    def talk(self, connection):
        connection.send(json.dumps({"restored": self.store.restore(P, "c")}))
        for report in connection:
            self.reports.append(report)
            drop, self.drop = self.drop, None
            if drop != "before":
                answer = self.apply(report)
            if drop:
                connection.socket.shutdown(socket.SHUT_RDWR)
                return
            connection.send(json.dumps(answer))

    def apply(self, report):
        try:
            return {"acknowledgement": self.store.apply_report(P, "c", report)}
        except turntree.ResyncError:
            self.resyncs += 1
            return {"resync": True}


@pytest.fixture
def server(store):
    server = Server(store)
    with serve(server.talk, "127.0.0.1", 0, process_request=server.file) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        server.url = f"http://127.0.0.1:{listening.socket.getsockname()[1]}/"
        yield server


@pytest.fixture
def page(browser, server):
    with browser.new_page() as page:
        page.goto(server.url)
        page.wait_for_function("'settle' in window")
        yield page


def test_the_store_equals_the_screen(page, server, store):
    def act(script, argument=None):
        page.evaluate(f"async (given) => {{ {script}; await settle(); }}", argument)
        stored = store.transcript(P, "c")
        assert stored == page.evaluate("messages")
        lines = [f"{own['role']}: {own['segments'][0]['content']}" for own in stored]
        assert page.locator("li").all_text_contents() == lines
        return [own["segments"][0]["content"] for own in stored]

    def say(question, answer, **rest):
        exchange = [message("user", question), message("assistant", answer, **rest)]
        return act("messages.push(...given)", exchange)

    say("Tide?", "High 🌊", htmlDeps=[{"name": "chart"}])
    say("At six?", "Low.")
    assert act("messages[2].segments[0].content = 'At seven?'")[2] == "At seven?"
    assert act("messages.length = 2") == ["Tide?", "High 🌊"]

    for server.drop in ("before", "after"):
        sent = len(server.reports)
        assert say(f"Dropped {server.drop}?", "Kept.")[-1] == "Kept."
        assert len(server.reports) == sent + 2

    shown = page.locator("li").all_text_contents()
    page.reload()
    page.wait_for_function("'settle' in window")
    assert page.locator("li").all_text_contents() == shown
    assert len(say("Again?", "Yes.", htmlDeps=[{"name": "chart"}])) == 8
    assert "Tide?" not in server.reports[-1]
    assert "chart" not in server.reports[-1]
    assert server.resyncs == 0

    # What was removed meanwhile stays removed, though the screen still has it.
    store.create(P, "blank")
    store.replace(P, {**store.get(P, "blank"), "id": "c"})
    later = [message("user", "Still there?"), message("assistant", "Only this.")]
    page.evaluate("async (given) => { messages.push(...given); await settle(); }", later)
    assert (store.transcript(P, "c"), server.resyncs) == (later, 1)


def test_400_exchanges_send_little_more_than_their_own_size(page, server, store):
    choose = random.Random(1).choices
    messages = [
        message(role, " ".join(choose(WORDS, k=words)))
        for _ in range(400)
        for role, words in (("user", 12), ("assistant", 120))
    ]
    page.evaluate(
        "async (all) => { for (const one of JSON.parse(all)) messages.push(one), await settle(); }",
        json.dumps(messages),
    )
    assert store.transcript(P, "c") == messages
    own_size = len(json.dumps(messages, ensure_ascii=False, separators=(",", ":")).encode())
    assert len(server.reports) == 800
    assert sum(len(report.encode()) for report in server.reports) <= 1.2 * own_size


@pytest.mark.parametrize("seed", range(3))
def test_javascript_and_rust_make_the_same_reports(page, store, seed):
    """Through edits, returns to old branches, resyncs, and lost or late acknowledgements."""
    rng, reporter = random.Random(seed), turntree.Reporter()
    shown, past, late, calls, reports = [], [[]], [], [], []

    def call(method, *arguments):
        calls.append([method, *copy.deepcopy(arguments)])
        return getattr(reporter, method)(*arguments)

    def any_message():
        made = message(rng.choice(["user", "assistant"]), " ".join(rng.choices(WORDS, k=2)))
        for holder, key in ((made["segments"][0], "html_deps"), (made, "htmlDeps")):
            if rng.random() < 0.3:
                holder[key] = [{"name": rng.choice("abcdef")} for _ in range(rng.randrange(3))]
        return made

    for _ in range(150):
        action = rng.random()
        if action < 0.6 or not shown:
            shown.append(any_message())
        elif action < 0.75:
            rng.choice(shown)["segments"][0]["content"] += "!"
        elif action < 0.9:
            shown = copy.deepcopy(rng.choice(past))
        elif action < 0.95:
            shown = call("resume", store.restore(P, "c"))
        else:
            call("resync")
        past.append(copy.deepcopy(shown))
        reports.append(call("report", shown))
        late.append(store.apply_report(P, "c", reports[-1]))
        assert store.transcript(P, "c") == shown
        if rng.random() < 0.8:
            call("acknowledge", late.pop(rng.choice([0, -1, -1])))

    replay = """async ([name, calls]) => {
        const reporter = new (await import("/reporter.js")).Reporter(name);
        return JSON.parse(calls).flatMap(([method, ...rest]) => {
            const result = reporter[method](...rest);
            return method === "report" ? [result] : [];
        });
    }"""
    name = json.loads(reports[0])["id"].rpartition(".")[0]
    assert page.evaluate(replay, [name, json.dumps(calls)]) == reports
