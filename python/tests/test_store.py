"""`turntree.Store`, on a file and on PostgreSQL."""

import json
import os
import random
import subprocess
import sys
import sysconfig
import threading
from datetime import timedelta
from pathlib import Path

import pytest
from records import P, message, turn, v1, v2

import turntree

HISTORY = Path(__file__).parents[2] / "examples/history"


@pytest.fixture
def store(location):
    with turntree.Store(location) as store:
        yield store
        assert store.verify()["damage"] == []


def test_whole_records(store):
    saved = store.put(P, v1("a"))
    assert saved == {"outcome": "created", "added": 2, "renamed": {}, "converted": False}
    assert store.get(P, "c_1", as_stored=True) == v1_json(store)
    assert store.get(P, "c_1")["active_leaf"] == "n_0002"
    assert store.turns(P, "c_1") == [turn("user", "a"), turn("assistant", "re: a")]
    assert list(store.put(P, v1("b"))["renamed"]) == ["n_0001", "n_0002"]
    store.replace(P, v2("z", id="c_1"))
    with pytest.raises(turntree.SchemaError, match="stored as v2"):
        store.put(P, v1("a"))
    assert [(entry["id"], entry["schema"]) for entry in store.list(P)] == [("c_1", 2)]
    assert [store.delete(P, "c_1"), store.delete(P, "c_1")] == [True, False]
    assert [store.get(P, id) for id in ("c_1", "../x", "", "\0", "\ud83d")] == [None] * 5


def v1_json(store):
    updated_at = store.list(P)[0]["updated_at"]
    return {**v1("a").model_dump(mode="json"), "updated_at": updated_at}


def test_writes_and_reads_that_need_no_record(store):
    id = store.create(P, title="Tides")
    first = store.append(P, id, "a", "re: a", [turn("user", "a")], system_prompt="Be brief.")
    second = store.append(P, id, "b")
    store.stream_message(P, id, second, "re")
    store.replace_message(P, id, second, message("assistant", "re: b"))
    store.finish(P, id, second, "cancelled")
    third = store.retry(P, id, second)
    store.add_message(P, id, third, "again")
    store.capture_turns(P, id, third, [turn("user", "summary")])
    store.capture_system_prompt(P, id, third, "")
    store.capture_values(P, id, third, {"n": 1.0})
    assert store.state(P, id) == {
        "turns": [turn("user", "summary")],
        "kind": "chatlas",
        "available": True,
        "system_prompt": "",
        "values": {"n": 1.0},
    }
    assert store.state_before(P, id, third)["system_prompt"] == "Be brief."
    fourth = store.edit(P, id, store.regenerate(P, id, third), "B")
    assert store.siblings(P, id, second)[::3] == [second, fourth]
    store.select(P, id, first)
    assert store.select_branch(P, id, second) == second
    assert store.last(P, id, 1) == [
        {**store.node(P, id, second), "siblings": store.siblings(P, id, second), "position": 0}
    ]
    assert store.transcript(P, id)[-1] == message("assistant", "re: b")
    store.rename(P, id, "half \ud83d")
    assert store.list(P)[0]["title"] == "half \ud83d"


def test_what_an_operator_does(store, tmp_path):
    assert store.import_history(HISTORY)["added"] == 3
    unnamed = next(partition for partition in store.partitions() if not partition["named"])
    assert store.list(unnamed) == store.list(P)
    first, second = store.list(P)
    assert store.list(P, limit=1) == [first]
    assert store.list(P, after=first["cursor"]) == [second]
    assert [hit["node"] for hit in store.search(P, "DAWN")] == ["n_0008"]
    assert [hit["chat_id"][:4] for hit in store.search(None, "dàwn")] == ["chat"]
    assert store.export(tmp_path / "ada.jsonl", partition=P, schema=2)["added"] == 2
    assert store.copy(tmp_path / "copy", id="c_tides")["added"] == 1
    store.backup(tmp_path / "backup")
    assert turntree.Store(tmp_path / "backup").stats()["exchanges"] == 6
    store.append(P, "c_tides", "now")
    assert store.downgrade()["updated"] == 1
    assert [gone["id"] for gone in store.prune(P, older_than=timedelta(hours=1))] == ["c_knots"]
    assert store.delete_partition(P) == 1
    assert store.compact()["bytes_after"] > 0
    assert store.partitions() == [{"chat_id": "chat", "scope": "guest", "named": True}]


def test_reports(store):
    reporter, shown = turntree.Reporter(), [message("user", "a \ud83d")]
    for text in "bcd":
        shown.append({**message("assistant", text), "htmlDeps": [{"name": "chart"}]})
        report = reporter.report(shown)
        reporter.acknowledge(store.apply_report(P, "c", report))
    assert "chart" not in report
    assert turntree.Reporter().resume(store.restore(P, "c")) == store.transcript(P, "c") == shown

    store.put(P, v2("other", id="d"))
    with pytest.raises(turntree.ResyncError, match="resync"):
        store.apply_report(P, "d", reporter.report(shown))
    reporter.resync()
    store.apply_report(P, "d", reporter.report(shown))
    assert store.transcript(P, "d") == shown
    with pytest.raises(turntree.InvalidReportError):
        store.apply_report(P, "c", "{")


def test_errors_have_their_classes(path):
    with pytest.raises(turntree.StorageError, match="no store"):
        turntree.Store(path, create=False)
    with turntree.Store(path) as store:
        with pytest.raises(TypeError, match="two strings"):
            store.list("ab")
        with pytest.raises(turntree.NotFoundError):
            store.turns(P, "missing")
        with pytest.raises(turntree.SchemaError):
            store.put(P, {**v2(), "schema_version": 3})
        with pytest.raises(turntree.InvalidRecordError, match='"gone"'):
            store.put(P, {**v2(), "active_leaf": "gone"})
    with pytest.raises(turntree.ClosedError):
        store.list(P)


def test_damage_is_an_exception_and_never_a_wrong_answer(path, tmp_path):
    with turntree.Store(path) as store:
        store.put(P, v2(*(f"question {number}" for number in range(50))))
        right = store.get(P, "c_2")
    clean, rng, raised = path.read_bytes(), random.Random(1), 0
    for number in range(200):
        damaged = bytearray(clean)
        damaged[4096 * rng.randrange(len(clean) // 4096) + rng.randrange(8, 300)] ^= 4
        (tmp_path / str(number)).write_bytes(damaged)
        try:
            assert turntree.Store(tmp_path / str(number)).get(P, "c_2") == right
        except turntree.CorruptError:
            raised += 1
    assert raised > 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_store_opened_before_a_fork_serves_threads_and_children(store):
    store.create(P, "c")

    def append(name):
        for number in range(20):
            store.append(P, "c", f"{name} {number}", ["reply"])

    threads = [threading.Thread(target=append, args=(name,)) for name in "ab"]
    for thread in threads:
        thread.start()
    if (child := os.fork()) == 0:
        try:
            append("child")
        finally:
            os._exit(0)
    for thread in threads:
        thread.join()
    os.waitpid(child, 0)
    assert len(store.transcript(P, "c")) == 120


def test_the_package_needs_no_shinychat_and_installs_the_command(path):
    script = (
        "import sys, turntree; sys.exit('shinychat' in sys.modules or 'pydantic' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
    command = Path(sysconfig.get_path("scripts"), "turntree")
    imported = subprocess.check_output([command, "import", path, HISTORY, "--json"])
    assert json.loads(imported)["added"] == 3
    assert subprocess.run([command, "get", path, "missing"], check=False).returncode == 3
