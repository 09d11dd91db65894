"""Every wait ends: at the timeout, at Ctrl-C, and at exit. A stalled store holds up no other."""

import asyncio
import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import pytest
from records import PARTITION, P, questions, v1

import turntree
from turntree.shinychat import TurntreeStore

COMMAND = Path(sysconfig.get_path("scripts"), "turntree")
PREAMBLE = """
import asyncio, signal, sys, turntree
signal.signal(signal.SIGINT, signal.default_int_handler)
P, path = ("chat", "ada@example.com"), sys.argv[1]
"""


@contextlib.contextmanager
def running(*command):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, cwd=Path(__file__).parent, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def python(script, *arguments):
    return running(sys.executable, "-c", PREAMBLE + script, *arguments)


WRITE_FOR_EVER = """
store = turntree.Store(path)
print(id := store.create(("chat", "writer")), flush=True)
while True:
    store.append(("chat", "writer"), id, "q")
"""


@pytest.fixture
def suspended(path):
    """A process that has been suspended while it has the store's write lock."""
    with turntree.Store(path, timeout=0.5) as probe, python(WRITE_FOR_EVER, path) as writer:
        writer.stdout.readline()
        probe.put(P, v1("a"))
        with pytest.raises(turntree.TimedOutError):
            for attempt in range(1000):
                writer.send_signal(signal.SIGCONT)
                time.sleep(0.005)
                writer.send_signal(signal.SIGSTOP)
                os.waitpid(writer.pid, os.WUNTRACED)
                probe.rename(P, "c_1", str(attempt))
        yield writer
        writer.kill()


async def test_a_cancelled_session_write_ends_only_once_it_is_stored(path, suspended):
    from turntree.openai_agents import TurntreeSession

    task = asyncio.create_task(TurntreeSession("ada", path).add_items([{"content": "Noon?"}]))
    for _ in range(10):
        await asyncio.sleep(0)
        task.cancel()
    assert not task.done()
    suspended.kill()
    with pytest.raises(asyncio.CancelledError):
        await task
    with turntree.Store(path) as store:
        assert store.turns(("openai-agents", "ada"), "ada") == [{"content": "Noon?"}]


def test_a_wait_ends_at_the_timeout(path, suspended):
    with turntree.Store(path, timeout=0.1) as store:
        with pytest.raises(TimeoutError, match="raise the timeout"):
            store.create(P)
        with pytest.raises(turntree.TimedOutError):
            asyncio.run(TurntreeStore(path, timeout=0.1).put(PARTITION, v1("a", "b")))
        with running(COMMAND, "delete", path, "c_1", "--timeout", "0.1") as command:
            assert command.wait(20) == 5 and "timeout" in command.stderr.read()
        suspended.kill()
        suspended.wait()
        assert store.delete(P, "c_1")


@pytest.mark.parametrize("timeout", [-1, float("nan"), float("inf")])
def test_a_timeout_is_a_number_of_seconds(path, timeout):
    for make in (turntree.Store, turntree.AsyncStore, TurntreeStore):
        with pytest.raises(ValueError, match="seconds"):
            make(path, timeout=timeout)


async def test_queued_writes_share_one_timeout(path, suspended):
    store = turntree.AsyncStore(path, timeout=1)
    saves = asyncio.gather(*(store.append(P, "c_1") for _ in range(100)), return_exceptions=True)
    assert {type(own) for own in await asyncio.wait_for(saves, 30)} == {turntree.TimedOutError}


async def test_waiting_saves_hold_up_no_read_and_no_other_store(path, tmp_path, suspended):
    store, other = TurntreeStore(path, timeout=150), TurntreeStore(tmp_path / "other")
    records = [v1("a", "b", id=f"c_{number}") for number in range(80)]
    saves = [asyncio.create_task(store.put(PARTITION, record)) for record in records]
    await asyncio.sleep(0.1)
    await other.put(PARTITION, v1("elsewhere"))
    assert [meta.id for meta in await store.list(PARTITION)] == ["c_1"]
    assert questions(await store.get(PARTITION, "c_1")) == ["a"]
    assert not any(save.done() for save in saves)
    suspended.kill()
    await asyncio.gather(*saves)
    assert len(await store.list(PARTITION)) == 80


@pytest.mark.parametrize(
    "call",
    [
        "store.create(P)",
        "store.import_history('../../examples/history')",
        "asyncio.run(begin_and_leave())",
    ],
)
def test_ctrl_c_ends_a_wait(path, suspended, call):
    script = f"""
async def begin_and_leave():
    task = asyncio.create_task(turntree.AsyncStore(path, timeout=150).create(P))
    await asyncio.sleep(0)
store = turntree.Store(path, timeout=150)
print(flush=True)
{call}
"""
    with python(script, path) as waiter:
        waiter.stdout.readline()
        with pytest.raises(subprocess.TimeoutExpired):
            waiter.wait(1)
        waiter.send_signal(signal.SIGINT)
        errors = waiter.communicate(timeout=20)[1]
        assert "KeyboardInterrupt" in errors or "Exiting before every write" in errors


def has_a_file_open_in(process, directory):
    descriptors = Path(f"/proc/{process.pid}/fd").iterdir()
    with contextlib.suppress(FileNotFoundError):
        return any(own.readlink().parent == directory for own in descriptors)


@pytest.mark.skipif(sys.platform != "linux", reason="it looks for open files under /proc")
def test_ctrl_c_stops_a_backup_and_leaves_nothing(path, tmp_path):
    with turntree.Store(path) as store:
        for _ in range(300):
            store.append(P, store.create(P), os.urandom(500_000).hex())
    (backups := tmp_path / "backups").mkdir()
    in_python = "turntree.Store(path).backup(sys.argv[2])"
    for start in (
        lambda: python(in_python, path, backups / "b"),
        lambda: running(COMMAND, "backup", path, backups / "b"),
        lambda: running(COMMAND, "export", path, backups / "b.jsonl"),
    ):
        with start() as process:
            while not has_a_file_open_in(process, backups):
                assert process.poll() is None
                time.sleep(0.001)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == -signal.SIGINT
        assert not any(backups.iterdir())


BEGIN_SAVES_IN_A_CHILD = """
import multiprocessing
async def begin_saves():
    store = turntree.AsyncStore(path)
    tasks = [asyncio.create_task(store.append(P, "c", None, "r" * 50_000)) for _ in range(200)]
    await asyncio.sleep(0)
child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(begin_saves()))
child.start()
child.join()
"""


def test_a_child_of_multiprocessing_keeps_the_saves_that_it_began(store, path):
    store.create(P, "c")
    with python(BEGIN_SAVES_IN_A_CHILD, path) as parent:
        assert parent.communicate() == ("", "")
    assert len(store.transcript(P, "c")) == 200
