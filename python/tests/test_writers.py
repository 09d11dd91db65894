"""A whole record changes only what its writer changed, and brings back nothing that was deleted."""

import copy
import gc
import json
import sys
from datetime import timedelta

import pytest
from records import PARTITION, P, message, questions, say, say_v2, v1, v2
from test_schema_2 import Output, RecordV2
from test_schema_2 import store as schema_2  # noqa: F401

import turntree
from turntree.shinychat import TurntreeStore


@pytest.fixture
def store(location):
    with turntree.Store(location) as store:
        yield store


def shown(store, id):
    return [own["segments"][0]["content"] for own in store.transcript(P, id)]


def title(store, id="c_2"):
    return store.entry(P, id)["title"]


COPIES = [lambda record: record, copy.deepcopy, dict, lambda record: {**record}]


@pytest.mark.parametrize("copied", COPIES)
def test_a_stale_record_undoes_nothing(store, copied):
    store.create(P, "c")
    secret = store.append(P, "c", "q", ["the password is hunter2"], values={"v": 1})
    store.rename(P, "c", "first")
    pending = store.append(P, "c", "slow")
    tab = copied(store.get(P, "c"))
    store.add_message(P, "c", pending, "answer")
    store.capture_turns(P, "c", pending, [{"a": 1}])
    store.finish(P, "c", pending)
    store.replace_message(P, "c", secret, "[redacted]")
    store.capture_values(P, "c", secret, {"v": 2})
    store.rename(P, "c", "second")
    store.update(P, "c", {"pinned": True})

    assert store.put(P, say_v2(tab, "B"))["outcome"] == "merged"
    store.put(P, say_v2(tab, "B again"))
    assert shown(store, "c")[:6] == ["q", "[redacted]", "slow", "answer", "B", "re: B"]
    assert store.node(P, "c", pending)["status"] == "ok"
    assert store.turns(P, "c", pending) == [{"a": 1}]
    assert store.state(P, "c", secret)["values"] == {"v": 2}
    assert (title(store, "c"), store.entry(P, "c")["metadata"]) == ("second", {"pinned": True})


@pytest.mark.parametrize("copied", COPIES)
@pytest.mark.parametrize("read", [False, True])
def test_one_writer_can_go_back_to_an_earlier_value(store, copied, read):
    store.put(P, record := v2("a"))
    record = store.get(P, "c_2") if read else record
    for text in ("B", "C", "Tides", "B"):
        record = copied(record)
        record["title"] = text
        record["nodes"]["a"]["messages"] = [message("assistant", text)]
        assert store.put(P, record)["outcome"] == "updated"
        assert (title(store), shown(store, "c_2")) == (text, ["a", text])
    assert type(record["id"]) is str


def test_copies_go_their_own_ways(store):
    store.put(P, v2("a"))
    read = store.get(P, "c_2")
    left, right = copy.deepcopy(read), copy.deepcopy(read)
    left["title"] = "Left"
    store.put(P, left)
    del left
    for other in (say_v2(right, "b"), read):
        store.put(P, other)
        assert title(store) == "Left"


def test_two_renames_clash_once_and_the_rest_is_then_saved(store):
    store.put(P, v2("a"))
    tab = say_v2(store.get(P, "c_2"), "b")
    tab.update(title="Mine", title_source="user")
    store.rename(P, "c_2", "Theirs")
    with pytest.raises(turntree.ConflictError, match="title"):
        store.put(P, tab)
    store.put(P, tab)
    assert (title(store), shown(store, "c_2")[-1]) == ("Theirs", "re: b")


def test_a_record_of_unknown_descent_undoes_nothing(store):
    store.put(P, v2("a"))
    text = json.dumps(store.get(P, "c_2"))
    store.replace_message(P, "c_2", "a", "[redacted]")
    store.put(P, say_v2(json.loads(text), "b"))
    assert shown(store, "c_2") == ["a", "[redacted]", "b", "re: b"]


def test_what_was_read_from_one_store_says_nothing_of_another(store, tmp_path):
    with turntree.Store(tmp_path / "mirror") as mirror:
        for own in (store, mirror):
            own.put(P, v2("a"))
        mirror.put(P, v2("a", "b"))
        store.put(P, v2("a", "b"))
        record = store.get(P, "c_2")
        for text in ("B", "Tides"):
            record["title"] = text
            for own in (store, mirror):
                own.put(P, record)
                assert title(own) == text


async def test_a_record_keeps_its_writer_between_handles(store, location):
    store.put(P, v2("a", id="c"))
    async with turntree.AsyncStore(location) as awaited:
        record = await awaited.get(P, "c")
        for text in ("B", "Tides"):
            record["title"] = text
            store.put(P, record)
            assert title(store, "c") == text


def test_nothing_is_kept_for_records_that_are_gone(path):
    store = turntree.Store(path)
    store.put(P, v2(*map(str, range(300))))
    record = store.get(P, "c_2")
    references = sys.getrefcount(record)
    store.put(P, record)
    assert sys.getrefcount(record) == references
    gc.collect()
    store.get(P, "c_2")
    before = sys.getallocatedblocks()
    for _ in range(300):
        store.get(P, "c_2")
    assert sys.getallocatedblocks() < before + 150


def test_two_replies_under_one_id_become_branches(store):
    store.put(P, v2("a"))
    tabs = [say_v2(store.get(P, "c_2"), "b") for _ in range(2)]
    tabs[1]["nodes"]["b"]["messages"] = [message("assistant", "another")]
    for tab in tabs:
        store.put(P, tab)
    replies = [store.node(P, "c_2", id)["messages"] for id in store.siblings(P, "c_2", "b")]
    assert replies == [[message("assistant", "re: b")], [message("assistant", "another")]]


@pytest.mark.parametrize("other", [{"turns": [{"a": 2}]}, {"values": {"v": 2}}])
def test_an_append_is_repeated_or_refused(store, other):
    store.create(P, "c")
    first = {"turns": [{"a": 1}], "values": {"v": 1}}
    for _ in range(2):
        assert store.append(P, "c", "q", ["r"], node="x", **first) == "x"
    with pytest.raises(turntree.ConflictError):
        store.append(P, "c", "q", ["r"], node="x", **{**first, **other})


def test_overlapping_requests_show_what_the_model_gets(store):
    store.create(P, "c")
    begun = [(store.append(P, "c", text), text) for text in ("I am allergic", "Suggest a cake")]
    contexts = [store.state_before(P, "c", node)["turns"] for node, _ in begun]
    for (node, text), context in zip(begun, contexts, strict=True):
        store.add_message(P, "c", node, "Yes")
        store.capture_turns(P, "c", node, [*context, {"content": text}, {"content": "Yes"}])
        store.finish(P, "c", node)
    assert shown(store, "c") == [turn["content"] for turn in store.turns(P, "c")]


def test_captured_turns_keep_the_order_of_their_keys(store):
    store.create(P, "c")
    store.append(P, "c", "q", ["r"], [{"a": 1, "b": 2}])
    turns = [{"b": 2, "a": 1}, {"c": 3}]
    store.capture_turns(P, "c", store.append(P, "c", "q", ["r"]), turns)
    assert json.dumps(store.turns(P, "c")) == json.dumps(turns)


def test_every_write_is_a_use(store, tmp_path):
    old = {"created_at": "2020-01-01T00:00:00Z", "updated_at": "2020-01-01T00:00:00Z"}
    for id in ("captured", "renamed", "idle"):
        (file := tmp_path / f"{id}.json").write_text(json.dumps({**v2("a", id=id), **old}))
        store.import_history(file, partition=P)
    store.capture_values(P, "captured", "a", {"new": 1})
    store.rename(P, "renamed", "keep me")
    assert [entry["id"] for entry in store.prune(older_than=timedelta(days=90))] == ["idle"]


def test_a_new_conversation_with_the_same_id_gets_nothing_deleted(store, tmp_path):
    store.append(P, store.create(P, "c", title="Secret"), "secret", ["r"])
    tab = store.get(P, "c")
    store.export(tmp_path / "old.jsonl")
    store.delete(P, "c")
    assert store.put(P, tab)["outcome"] == "still_deleted"
    store.append(P, store.create(P, "c"), "fresh", ["r"])
    store.put(P, tab)
    store.import_history(tmp_path / "old.jsonl")
    assert (shown(store, "c"), store.search(P, "secret")) == (["fresh", "r"], [])


@pytest.mark.parametrize("by_replace", [False, True])
def test_a_removed_branch_stays_removed(store, by_replace):
    store.put(P, v2("a", "secret"))
    tab = store.get(P, "c_2")
    if by_replace:
        store.replace(P, v2("a"))
    else:
        store.delete_branch(P, "c_2", "secret")
    store.put(P, tab)
    store.put(P, say_v2(tab, "b"))
    assert shown(store, "c_2") == ["a", "re: a", "b", "re: b"]
    assert "secret" not in json.dumps(store.get(P, "c_2"))


async def test_a_second_rename_survives_a_stale_tab(location):
    tabs, record = TurntreeStore(location), v1("a")
    record.title, record.title_source = "first", "user"
    await tabs.put(PARTITION, record)
    stale = await tabs.get(PARTITION, "c_1")
    record.title = "second"
    await tabs.put(PARTITION, record)
    for text in ("b", "c"):
        await tabs.put(PARTITION, say(stale, text))
    stored = await tabs.get(PARTITION, "c_1")
    assert (stored.title, questions(stored)) == ("second", ["a", "b", "c"])


async def test_an_erased_users_tab_saves_only_what_is_new(store, location):
    tabs, record = TurntreeStore(location), v1("private")
    record.title, record.values = "private", {"note": "private"}
    await tabs.put(PARTITION, record)
    store.delete_partition(P)
    for texts in (["thanks"], ["thanks", "bye"]):
        await tabs.put(PARTITION, say(record, texts[-1]))
        stored = await tabs.get(PARTITION, "c_1")
        assert questions(stored) == texts
        assert "private" not in stored.model_dump_json()
    assert [meta.id for meta in await tabs.list(PARTITION)] == ["c_1"]


async def test_a_tab_does_not_bring_back_a_branch(store, location):
    tabs, record = TurntreeStore(location), v1("a", "secret")
    await tabs.put(PARTITION, record)
    store.delete_branch(P, "c_1", store.last(P, "c_1", 1)[0]["id"])
    await tabs.put(PARTITION, say(record, "b"))
    assert questions(await tabs.get(PARTITION, "c_1")) == ["a", "b"]


@pytest.mark.parametrize("read", [False, True])
async def test_all_of_a_tabs_copies_are_one_writer(schema_2, location, read):  # noqa: F811
    async def save(record):
        await schema_2.put(PARTITION, record.model_copy(deep=True))

    id = "".join(["c_", "new"])
    await save(mine := RecordV2.model_validate(v2("a", id=id)))
    mine = (await schema_2.get(PARTITION, id)).model_copy(deep=True) if read else mine
    stale = (await schema_2.get(PARTITION, id)).model_copy(deep=True)
    for text in ("B", "C", "Tides", "B"):
        mine.title, mine.nodes["a"].messages = text, [Output(**message("assistant", text))]
        await save(mine)
        await save(stale)
        assert await schema_2.get(PARTITION, id) == mine


async def test_shinychat_does_not_meet_plain_conversations(store, location):
    store.append(P, store.create(P, "plain"), {"role": "user", "content": "Tide?"})
    store.create(P, "blank")
    tabs = TurntreeStore(location)
    await tabs.put(PARTITION, v1("a"))
    assert [meta.id for meta in await tabs.list(PARTITION)] == ["c_1"]
    assert [await tabs.get(PARTITION, id) for id in ("plain", "blank")] == [None, None]


async def test_nor_does_shinychat_0_8(store, schema_2):  # noqa: F811
    store.append(P, store.create(P, "plain"), {"role": "user", "content": "Tide?"})
    assert (await schema_2.list(PARTITION), await schema_2.get(PARTITION, "plain")) == ([], None)
