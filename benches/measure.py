"""Timing and printing, for the comparisons."""

import asyncio
import gc
import inspect
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from shinychat.types import ConversationPartition

P = ("chat", "ada@example.com")
PARTITION = ConversationPartition(*P)
COMMAND = Path(sysconfig.get_path("scripts"), "turntree")

# An app calls its store after a pause, so caches are cold and threads asleep.
IDLE = 0.05


async def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = call()
    if inspect.isawaitable(result):
        result = await result
    # turntree holds off Python's collector while it builds a result. That work counts all the same.
    if gc.get_count()[0] > gc.get_threshold()[0]:
        gc.collect(0)
    return time.perf_counter() - start


async def one_round(
    calls: Sequence[Callable[[], Any]], number: int, idle: float = 0
) -> list[float]:
    """The time of each call, after `idle` seconds of idleness. `number` picks the first."""
    times = [0.0] * len(calls)
    for step in range(len(calls)):
        at = (number + step) % len(calls)
        if idle:
            await asyncio.sleep(idle)
        times[at] = await seconds(calls[at])
    return times


def medians(rounds: Sequence[Sequence[float]]) -> list[float]:
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


async def race(
    *calls: Callable[[], Any], runs: int, idle: float = 0, before: Callable[[], Any] = lambda: None
) -> list[float]:
    """The median time of each call. They take turns, so that all meet the same noise."""
    rounds = []
    for number in range(runs):
        before()
        rounds.append(await one_round(calls, number, idle))
    return medians(rounds)


def disk(path: Path) -> int:
    """The bytes in the blocks of a file and its companions, or of all under a directory."""
    paths = path.rglob("*") if path.is_dir() else path.parent.glob(f"{path.name}*")
    return sum(own.stat().st_blocks * 512 for own in paths)


def command(*arguments: object) -> None:
    subprocess.run([COMMAND, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)


def short(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def show(work: str, ours: float, theirs: float, unit: str = "ms") -> None:
    scale = {"ms": 1e3, "MB": 1e-6}[unit]
    figures = " | ".join(f"{short(figure * scale)} {unit}" for figure in (ours, theirs))
    print(f"| {work} | {figures} | {theirs / ours:.2f}x |", flush=True)
