"""Timing and printing, for the comparisons."""

import inspect
import statistics
import subprocess
import sysconfig
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from shinychat.types import ConversationPartition

P = ("chat", "ada@example.com")
PARTITION = ConversationPartition(*P)
COMMAND = Path(sysconfig.get_path("scripts"), "turntree")


async def seconds(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    result = call()
    if inspect.isawaitable(result):
        result = await result
    return time.perf_counter() - start


async def race(
    *calls: Callable[[], Any], runs: int, before: Callable[[], Any] = lambda: None
) -> list[float]:
    """The median time of each call. They take turns, so that all meet the same noise."""
    rounds = []
    for _ in range(runs):
        before()
        rounds.append([await seconds(call) for call in calls])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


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
