"""A `Reporter` encodes only what changed, and misses nothing."""

import json
from collections import OrderedDict

import pytest

import turntree

P = ("chat", "ada")


def say(content, **rest):
    return {"role": "user", "segments": [{"content": content}], **rest}


@pytest.fixture
def reporter():
    return turntree.Reporter()


@pytest.fixture
def settle(store, reporter):
    def settle(messages, **options):
        report = reporter.report(messages, **options)
        reporter.acknowledge(store.apply_report(P, "c", report))
        return json.loads(report).get("add", [])

    return settle


@pytest.mark.parametrize("resumed", [False, True])
@pytest.mark.parametrize(
    "edit",
    [
        lambda message: message["segments"][0].update(content="edited"),
        lambda message: message["segments"].append({}),
        lambda message: message.update(count=1.0),
        lambda message: message.update(count=True),
        lambda message: message.pop("count"),
    ],
)
def test_an_edit_in_place_is_reported(store, reporter, settle, edit, resumed):
    shown = [say("a"), say("b", count=1), say("c")]
    settle(shown)
    if resumed:
        shown = reporter.resume(store.restore(P, "c"))
    edit(shown[1])
    assert [type(entry) for entry in settle(shown)] == [dict, str]
    assert json.dumps(store.transcript(P, "c")) == json.dumps(shown)


def test_other_types_of_container_are_compared_too(store, settle):
    shown = (OrderedDict(say("a")), say("b"))
    settle(shown)
    assert settle(shown) == []
    shown[0]["seen"] = True
    settle(shown)
    assert store.transcript(P, "c") == list(shown)


def test_promised_messages_are_not_read_and_are_sent_until_acknowledged(store, reporter, settle):
    settle([say("a")])
    reporter.report([None, say("lost")], unchanged=1)
    assert settle([None, None, say("c")], unchanged=2) == [say("lost"), say("c")]
    assert store.transcript(P, "c") == [say("a"), say("lost"), say("c")]


def test_a_promise_covers_only_what_the_reporter_has_seen(reporter, settle):
    shown = [say("a"), say("b")]
    assert settle(shown, unchanged=9) == shown
    reporter.resync()
    assert settle(shown, unchanged=2) == shown
    assert settle([], unchanged=-1) == []


def test_bad_input_is_refused_by_name_and_the_next_report_is_right(store, reporter, settle):
    settle([say("a")])
    with pytest.raises(turntree.InvalidRecordError, match="must be a list"):
        reporter.report("a")
    with pytest.raises(turntree.UnserializableError, match=r"messages\[1\]\['bad'\]"):
        reporter.report([say("z"), say("b", bad=object())])
    with pytest.raises(turntree.InvalidRecordError, match="role"):
        reporter.report([say("z"), {"content": "b"}])
    assert settle([say("a"), say("b")], unchanged=1) == [say("b")]
    assert store.transcript(P, "c") == [say("a"), say("b")]
