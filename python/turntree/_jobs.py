"""Awaits the jobs that the extension module's threads run, and sees them through at exit."""

import asyncio
import atexit
import contextlib
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ._turntree import Job, Key, Store, forget_threads, is_database, is_idle, scheduled

logger = logging.getLogger("turntree")

# A job is often done sooner than the loop could go to sleep and be woken. So for this many seconds
# the loop stays awake, and runs its other tasks.
STAY_AWAKE = 0.002

Location = str | os.PathLike[str]


def schedule(
    open: Callable[..., Store],
    location: Location | None,
    legacy_dir: Location | None,
    timeout: float,
    key: str | bytes | None = None,
) -> Any:
    """Give a `Store` whose verbs return jobs. Its first job calls `open` with these arguments."""
    location, legacy_dir = _absolute(location), _absolute(legacy_dir)
    checked = None if key is None else Key(key)
    return scheduled(
        repr(location), lambda: open(location, legacy_dir, timeout=timeout, key=checked), timeout
    )


def _absolute(location: Location | None) -> str | None:
    """Fix a path against later changes of directory. A database's location stays as it is."""
    if location is None:
        return None
    text = os.fspath(location)
    return text if not text or is_database(text) else os.path.join(os.getcwd(), text)


async def result(job: Job) -> Any:
    """Wait for a job. If this is cancelled, a write goes ahead, and any other job stops."""
    if job.is_done_soon():
        return job.result()
    try:
        until = time.monotonic() + STAY_AWAKE
        while True:
            await (asyncio.sleep(0) if time.monotonic() < until else _when_done(job))
            if job.is_done():
                break
    except (asyncio.CancelledError, GeneratorExit):
        if not job.abandon():
            job.when_done(lambda: _log_failure(job))
        raise
    return job.result()


def _when_done(job: Job) -> "asyncio.Future[None]":
    loop = asyncio.get_running_loop()
    done = loop.create_future()

    def finish() -> None:
        if not done.done():
            done.set_result(None)

    def wake() -> None:
        # The loop may have closed.
        with contextlib.suppress(RuntimeError):
            loop.call_soon_threadsafe(finish)

    job.when_done(wake)
    return done


def _log_failure(job: Job) -> None:
    try:
        job.result()
    except Exception:
        logger.exception("A write to the chat history failed after its caller had gone")


def _finish_jobs() -> None:
    try:
        while not is_idle():
            time.sleep(0.001)
    except KeyboardInterrupt:
        logger.warning("Exiting before every write to the chat history is done")
        forget_threads()


atexit.register(_finish_jobs)
# A child of `multiprocessing` skips `atexit`, but runs this hook, as `concurrent.futures` needs.
with contextlib.suppress(RuntimeError):
    threading._register_atexit(_finish_jobs)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=forget_threads)
