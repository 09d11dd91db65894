"""Compares turntree with the stores of LangGraph and of the OpenAI Agents SDK, every commit synced.

    python benches/frameworks.py [turns] [async] [disk] [cold] [postgres] [sessions]

A message is 1,000 characters of prose, the model is a plain function, and every fifth turn calls a
tool. The stores take turns at going first, and a time is the mean of a few consecutive turns. To
reach a thread's length, turntree and `DeltaChannel` play every turn. The other peers keep nothing
from one checkpoint to the next, so they are handed the earlier messages in one step. For the same
reason `SqliteSaver`'s disk is the sum of the bytes that it would write, which is a lower bound.

`postgres` needs langgraph-checkpoint-postgres, and a server: run it under scripts/with-postgres.
"""

import asyncio
import gc
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.message import add_messages
from measure import disk, one_round, race, show
from workload import Workload

from turntree.langgraph import TurntreeSaver

os.environ["LANGSMITH_TRACING"] = "false"
CONFIG = {"configurable": {"thread_id": "ada"}}
# For each length of thread, how many turns are timed. They end there.
TIMED = {10: 8, 100: 40, 1000: 20}


def add_all(messages: list[Any], writes: Sequence[list[Any]]) -> Any:
    return add_messages(messages, [message for write in writes for message in write])


class DeltaState(TypedDict):
    messages: Annotated[list[Any], DeltaChannel(add_all)]


def prose() -> Iterator[str]:
    workload = Workload()
    while True:
        yield workload.prose(1000)[:1000]


class Chat:
    """One thread of a graph with a model and a tool."""

    def __init__(self, saver: Any, state: Any = MessagesState) -> None:
        self.text, self.turns = prose(), 0
        builder = StateGraph(state)
        builder.add_node("model", self.model, input_schema=state)
        builder.add_node("tool", self.tool, input_schema=state)
        builder.add_edge(START, "model").add_edge("tool", "model")
        builder.add_conditional_edges("model", self.route)
        self.graph = builder.compile(saver)

    def model(self, state: Any) -> Any:
        calls = self.turns % 5 == 0 and state["messages"][-1].type == "human"
        call = {"name": "look_up", "args": {"turn": self.turns}, "id": f"call_{self.turns}"}
        return {"messages": [AIMessage(next(self.text), tool_calls=[call] * calls)]}

    def tool(self, _state: Any) -> Any:
        return {"messages": [ToolMessage(next(self.text), tool_call_id=f"call_{self.turns}")]}

    def route(self, state: Any) -> str:
        return "tool" if state["messages"][-1].tool_calls else END

    def question(self) -> Any:
        self.turns += 1
        return {"messages": [HumanMessage(next(self.text))]}

    def turn(self) -> None:
        self.graph.invoke(self.question(), CONFIG)

    async def async_turn(self) -> None:
        await self.graph.ainvoke(self.question(), CONFIG)

    def play_to(self, turns: int) -> "Chat":
        while self.turns < turns:
            self.turn()
        return self

    async def skip_to(self, other: "Chat") -> None:
        """Take over another thread's messages, off the loop as an asyncio saver needs."""
        self.turns, values = other.turns, other.graph.get_state(CONFIG).values
        await asyncio.to_thread(self.graph.update_state, CONFIG, values, "model")


async def mean_times(calls: Sequence[Callable[[], Any]], runs: int) -> list[float]:
    """Each makes a quarter of its runs at a stretch, so that it collects its own garbage."""
    times = [0.0] * len(calls)
    for number in range(4):
        for at in [(number + step) % len(calls) for step in range(len(calls))]:
            for _ in range(runs // 4):
                times[at] += (await one_round([calls[at]], 0))[0] / (runs // 4 * 4)
    return times


async def compare_turns(name: str, ours: Chat, theirs: Chat, lengths: Sequence[int]) -> None:
    # LangGraph's own first calls are slow, and would count against whoever goes first.
    Chat(None).turn()
    await Chat(None).async_turn()
    for length in lengths:
        await theirs.skip_to(ours.play_to(length - TIMED[length]))
        calls = [chat.async_turn if "async" in name else chat.turn for chat in (ours, theirs)]
        show(f"A turn at {length:,}, {name}", *await mean_times(calls, TIMED[length]))


async def turns(directory: Path, stack: AsyncExitStack) -> None:
    ours = Chat(stack.enter_context(TurntreeSaver(directory / "ours")))
    theirs = Chat(stack.enter_context(SqliteSaver.from_conn_string(str(directory / "theirs"))))
    await compare_turns("against `SqliteSaver`", ours, theirs, list(TIMED))


async def async_turns(directory: Path, stack: AsyncExitStack) -> None:
    ours = Chat(stack.enter_context(TurntreeSaver(directory / "ours")))
    opening = AsyncSqliteSaver.from_conn_string(str(directory / "theirs"))
    theirs = Chat(await stack.enter_async_context(opening))
    await compare_turns("async, against `AsyncSqliteSaver`", ours, theirs, list(TIMED))


async def postgres(_directory: Path, stack: AsyncExitStack) -> None:
    from langgraph.checkpoint.postgres import PostgresSaver

    url = os.environ["TURNTREE_TEST_POSTGRES"]
    peer = stack.enter_context(PostgresSaver.from_conn_string(url))
    peer.setup()
    ours = Chat(stack.enter_context(TurntreeSaver(url)))
    await compare_turns("against `PostgresSaver`", ours, Chat(peer), [100])


async def delta_and_disk(directory: Path, _stack: AsyncExitStack) -> None:
    with (
        TurntreeSaver(directory / "ours") as saver,
        SqliteSaver.from_conn_string(str(directory / "delta")) as peer,
    ):
        chats = [Chat(*own).play_to(1000 - TIMED[1000]) for own in ([saver], [peer, DeltaState])]
        times = await mean_times([chat.turn for chat in chats], TIMED[1000])
        show("A turn at 1,000, against `DeltaChannel`", *times)
        messages = chats[0].graph.get_state(CONFIG).values["messages"]
        sizes = [len(saver.serde.dumps_typed(message)[1]) for message in messages]
        states = (saved.checkpoint["channel_values"] for saved in saver.list(CONFIG))
        plain = sum(sum(sizes[: len(values.get("messages", []))]) for values in states)
    ours = disk(directory / "ours")
    show("Disk at 1,000, against `SqliteSaver`", ours, plain, "MB")
    show("Disk at 1,000, against `DeltaChannel`", ours, disk(directory / "delta"), "MB")


def first_read(kind: str, path: str) -> float:
    """Open the store and read the thread's state, in a process that has done neither."""
    chat = Chat(None)
    gc.collect()
    start = time.perf_counter()
    with (TurntreeSaver if kind == "ours" else SqliteSaver.from_conn_string)(path) as saver:
        chat.graph.checkpointer = saver
        chat.graph.get_state(CONFIG)
        return time.perf_counter() - start


async def cold(directory: Path, _stack: AsyncExitStack) -> None:
    def run(kind: str) -> float:
        arguments = [sys.executable, __file__, "first_read", kind, str(directory / kind)]
        return float(subprocess.run(arguments, check=True, stdout=subprocess.PIPE).stdout)

    with (
        TurntreeSaver(directory / "ours") as saver,
        SqliteSaver.from_conn_string(str(directory / "theirs")) as peer,
    ):
        await Chat(peer).skip_to(Chat(saver).play_to(1000))
    times: dict[str, list[float]] = {"ours": [], "theirs": []}
    for number in range(15):
        for kind in sorted(times, reverse=number % 2 == 1):
            times[kind].append(run(kind))
    show("`get_state` at 1,000 in a new process", *map(statistics.median, times.values()))


async def sessions(directory: Path, _stack: AsyncExitStack) -> None:
    from agents import SQLiteSession

    from turntree.openai_agents import TurntreeSession

    def said(role: str) -> list[Any]:
        part = {"type": "output_text", "text": next(text), "annotations": []}
        reply = {"id": f"msg_{os.urandom(24).hex()}", "status": "completed", "type": "message"}
        return [
            {
                "role": role,
                **({"content": part["text"]} if role == "user" else {"content": [part], **reply}),
            }
        ]

    def tool(turn: int) -> list[Any]:
        call = {"type": "function_call", "name": "look_up", "arguments": f'{{"turn": {turn}}}'}
        result = {"type": "function_call_output", "output": next(text)}
        return [{**item, "call_id": f"call_{turn}"} for item in (call, result)]

    text, paths = prose(), [directory / "ours", directory / "theirs"]
    with closing(SQLiteSession("ada", paths[1])) as theirs:
        both = [TurntreeSession("ada", paths[0]), theirs]
        rounds = []
        for turn in range(1, 1001):
            for items in filter(
                None, [said("user"), turn % 5 == 0 and tool(turn), said("assistant")]
            ):
                rounds.append(
                    await one_round([partial(own.add_items, items) for own in both], turn)
                )
        show("`add_items`", *(statistics.mean(times) for times in zip(*rounds, strict=True)))
        show(
            "`get_items` at 1,000 turns",
            *await race(*(own.get_items for own in both), runs=21, idle=0.05),
        )
    show("A session's disk at 1,000 turns", *map(disk, paths), "MB")


PARTS = {
    "turns": turns,
    "async": async_turns,
    "disk": delta_and_disk,
    "cold": cold,
    "postgres": postgres,
    "sessions": sessions,
}


async def main(names: Sequence[str]) -> None:
    print("| Work | turntree | Peer | Ratio |\n|---|---|---|---|")
    for name in names:
        # The temporary directory may be in memory, where a sync costs nothing.
        with tempfile.TemporaryDirectory(dir=".") as directory:
            async with AsyncExitStack() as stack:
                await PARTS[name](Path(directory), stack)


if __name__ == "__main__":
    if sys.argv[1:2] == ["first_read"]:
        print(first_read(*sys.argv[2:]))
    else:
        asyncio.run(main(sys.argv[1:] or [name for name in PARTS if name != "postgres"]))
