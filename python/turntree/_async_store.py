"""`turntree.AsyncStore`."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from . import _jobs
from ._turntree import Reply, Store

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def awaited(
    verb: Callable[Concatenate[Store, Arguments], Result],
) -> Callable[Concatenate["AsyncStore", Arguments], Coroutine[Any, Any, Result]]:
    """Make a method of `AsyncStore` that has the signature and docstring of one of `Store`."""
    start: Callable[..., Any] = verb

    @functools.wraps(verb, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncStore", /, *arguments: Any, **keywords: Any) -> Any:
        return await _jobs.result(start(self._store, *arguments, **keywords))

    method.__qualname__ = f"AsyncStore.{verb.__name__}"
    return method


def entered(
    verb: Callable[Concatenate[Store, Arguments], Reply],
) -> Callable[Concatenate["AsyncStore", Arguments], contextlib.AbstractAsyncContextManager[Reply]]:
    """As `awaited`, for a method whose result is used in a `with`."""
    start: Callable[..., Any] = verb

    @contextlib.asynccontextmanager
    @functools.wraps(verb, assigned=("__name__", "__doc__"))
    async def method(self: "AsyncStore", /, *arguments: Any, **keywords: Any) -> AsyncIterator[Any]:
        reply = await _jobs.result(start(self._store, *arguments, **keywords))
        exception = None
        try:
            yield reply
        except BaseException as raised:
            exception = raised
            raise
        finally:
            await _jobs.result(reply.__exit__(None, exception, None))
            del exception

    method.__qualname__ = f"AsyncStore.{verb.__name__}"
    return method


class AsyncStore:
    """`Store` for asyncio: the same arguments and the same verbs, awaited.

    It opens on first use or at `async with`, and may be made before there is a loop or a `fork`.
    A call takes its arguments as they stand when it begins, and sees the writes begun before it. A
    write that has begun goes ahead even if its task is cancelled.
    """

    def __init__(
        self,
        path: _jobs.Location,
        legacy_dir: _jobs.Location | None = None,
        *,
        create: bool = True,
        timeout: float = 30,
        key: str | bytes | None = None,
    ) -> None:
        open = functools.partial(Store, create=create)
        self._store = _jobs.schedule(open, path, legacy_dir, timeout, key)

    async def __aenter__(self) -> "AsyncStore":
        await _jobs.result(self._store._open())
        return self

    async def __aexit__(self, *_exception: object) -> None:
        await self.close()

    close = awaited(Store.close)
    put = awaited(Store.put)
    replace = awaited(Store.replace)
    get = awaited(Store.get)
    original = awaited(Store.original)
    list = awaited(Store.list)
    entry = awaited(Store.entry)
    delete = awaited(Store.delete)
    apply_report = awaited(Store.apply_report)
    restore = awaited(Store.restore)
    turns = awaited(Store.turns)
    transcript = awaited(Store.transcript)
    state = awaited(Store.state)
    state_before = awaited(Store.state_before)
    node = awaited(Store.node)
    siblings = awaited(Store.siblings)
    last = awaited(Store.last)
    create = awaited(Store.create)
    append = awaited(Store.append)
    reply = entered(Store.reply)
    edit = awaited(Store.edit)
    retry = awaited(Store.retry)
    regenerate = awaited(Store.regenerate)
    add_message = awaited(Store.add_message)
    stream_message = awaited(Store.stream_message)
    replace_message = awaited(Store.replace_message)
    finish = awaited(Store.finish)
    capture_turns = awaited(Store.capture_turns)
    capture_system_prompt = awaited(Store.capture_system_prompt)
    capture_values = awaited(Store.capture_values)
    select = awaited(Store.select)
    select_branch = awaited(Store.select_branch)
    rename = awaited(Store.rename)
    update = awaited(Store.update)
    delete_branch = awaited(Store.delete_branch)
    fork = awaited(Store.fork)
    move = awaited(Store.move)
    commit = awaited(Store.commit)
    fold = awaited(Store.fold)
    search = awaited(Store.search)
    partitions = awaited(Store.partitions)
    delete_partition = awaited(Store.delete_partition)
    legacy_folders = awaited(Store.legacy_folders)
    prune = awaited(Store.prune)
    import_history = awaited(Store.import_history)
    export = awaited(Store.export)
    copy = awaited(Store.copy)
    downgrade = awaited(Store.downgrade)
    compact = awaited(Store.compact)
    backup = awaited(Store.backup)
    stats = awaited(Store.stats)
    verify = awaited(Store.verify)
