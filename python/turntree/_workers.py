"""Awaits the jobs that the extension module's threads run."""

import asyncio
import atexit
import contextlib
import logging
import os

from ._turntree import Job, Pool

logger = logging.getLogger("turntree")

pool = Pool()


async def read(job: Job) -> Job:
    """Wait for a read. Most are over sooner than the loop could go to sleep and be woken."""
    if not job.is_done_soon():
        await _done(job)
    return job


async def write(job: Job) -> None:
    """Wait for a write, which goes ahead even if this is cancelled."""
    try:
        await _done(job)
    except (asyncio.CancelledError, GeneratorExit):
        job.when_done(lambda: _log_failure(job))
        raise
    job.check()


async def _done(job: Job) -> None:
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
    await done


def _log_failure(job: Job) -> None:
    try:
        job.check()
    except Exception:
        logger.exception("A write to the chat history failed after its caller had gone")


def _start_afresh() -> None:
    # A forked child has none of the threads, and the queued jobs are its parent's to finish.
    global pool
    pool = Pool()


atexit.register(lambda: pool.drain())
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
