"""Threads that do the store's waiting, so that an event loop never does.

`asyncio.to_thread` would drop a queued save when its task is cancelled, would let two saves pass
each other, and takes longer over the hand-off than the store takes over a list.
"""

import asyncio
import atexit
import logging
import os
import threading
from collections.abc import Callable, Hashable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

T = TypeVar("T")

logger = logging.getLogger("turntree")

MAX_THREADS = 32

# Most reads are over sooner than the loop could go to sleep and be woken, so the caller gives them
# this long before it yields.
BRIEF_SECONDS = 0.0003


class Job(Generic[T]):
    """One call. Once submitted it runs, whatever becomes of the task that asked for it."""

    def __init__(self, call: Callable[[], T], partition: Hashable, id: str | None, writes: bool):
        self.call = call
        self.partition = partition
        self.id = id
        self.writes = writes
        self.after: list[Job[Any]] = []
        self.value: T
        self.error: BaseException | None = None
        self.waker: asyncio.Future[None] | None = None
        self.finished = False
        self.running = threading.Lock()
        self.running.acquire()

    def run(self) -> None:
        while self.after:
            self.after.pop().wait()
        try:
            self.value = self.call()
        except BaseException as error:
            self.error = error

    def wait(self, seconds: float = -1) -> None:
        if self.running.acquire(timeout=seconds):
            self.running.release()

    async def result(self) -> T:
        if not self.writes:
            self.wait(BRIEF_SECONDS)
        # The worker sets `finished` and then looks for a waker, so one of the two sees the other.
        if not self.finished:
            self.waker = asyncio.get_running_loop().create_future()
        if self.waker is not None and not self.finished:
            try:
                await self.waker
            except (asyncio.CancelledError, GeneratorExit):
                if self.writes:
                    _pool.submit(Job(self._log_failure, self.partition, self.id, writes=True))
                raise
        if self.error is not None:
            raise self.error
        return self.value

    def finish(self) -> None:
        self.finished = True
        self.running.release()
        if (waker := self.waker) is not None:
            try:
                waker.get_loop().call_soon_threadsafe(_wake, waker)
            except RuntimeError:
                self._log_failure()  # The loop has closed, so nobody is left to raise it.

    def _log_failure(self) -> None:
        error, self.error = self.error, None
        if error is not None and self.writes:
            message = "A write to conversation %r failed after its caller had gone"
            logger.error(message, self.id, exc_info=error)


def _wake(waker: "asyncio.Future[None]") -> None:
    if not waker.done():
        waker.set_result(None)


class Pool:
    """Runs each job after the earlier writes that it could observe, and other jobs side by side."""

    def __init__(self) -> None:
        # Reentrant, because the collector can close an abandoned coroutine at any time.
        self.lock = threading.RLock()
        self.queue: SimpleQueue[Job[Any]] = SimpleQueue()
        self.last_writes: dict[Hashable, dict[str | None, Job[Any]]] = {}
        self.threads = 0
        self.unfinished = 0

    def submit(self, job: Job[Any]) -> None:
        with self.lock:
            if self.threads <= self.unfinished and self.threads < MAX_THREADS:
                threading.Thread(target=self.serve, name="turntree", daemon=True).start()
                self.threads += 1
            self.unfinished += 1
            if writes := self.last_writes.get(job.partition):
                job.after = [write for id, write in writes.items() if job.id in (id, None)]
            if job.writes:
                self.last_writes.setdefault(job.partition, {})[job.id] = job
            self.queue.put(job)

    def serve(self) -> None:
        while True:
            self.complete(self.queue.get())

    def complete(self, job: Job[Any]) -> None:
        job.run()
        with self.lock:
            self.unfinished -= 1
            if (
                job.writes
                and (writes := self.last_writes.get(job.partition, {})).get(job.id) is job
            ):
                del writes[job.id]
                if not writes:
                    del self.last_writes[job.partition]
        job.finish()

    def drain(self) -> None:
        with self.lock:
            pending = [job for writes in self.last_writes.values() for job in writes.values()]
        for job in pending:
            job.wait()


_pool = Pool()


def submit(
    call: Callable[[], T], partition: Hashable, id: str | None = None, *, writes: bool = False
) -> Job[T]:
    """Start a call that concerns one conversation, or with no `id` the whole partition."""
    job = Job(call, partition, id, writes)
    _pool.submit(job)
    return job


def drain() -> None:
    """Wait for the writes that have been submitted."""
    _pool.drain()


def _start_afresh() -> None:
    # A forked child has none of the threads, and the queued jobs are its parent's to finish.
    global _pool
    _pool = Pool()


atexit.register(drain)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
