"""Graphs for the tests of the LangGraph saver. Their messages have ids that every saver repeats."""

import operator
import os
from typing import Annotated, TypedDict

import pytest

os.environ["LANGSMITH_TRACING"] = os.environ["LANGCHAIN_TRACING_V2"] = "false"
pytest.importorskip("langgraph", reason="LangGraph needs Python 3.11")

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt


def config(thread="t"):
    return {"configurable": {"thread_id": thread}}


def encrypting():
    return EncryptedSerializer.from_pycryptodome_aes(key=b"0123456789abcdef")


def ask(text, id=None):
    return {"messages": [HumanMessage(text, id=id or text[:20])]}


def reply(state):
    last = state["messages"][-1]
    return {"messages": [AIMessage(f"About {last.content}", id=f"{last.id}.reply")]}


def chat(saver, state=MessagesState, node=reply):
    return StateGraph(state).add_node("reply", node).add_edge(START, "reply").compile(saver)


def extend(messages, writes):
    return [*messages, *(message for write in writes for message in write)]


class DeltaState(TypedDict):
    messages: Annotated[list, DeltaChannel(extend, snapshot_frequency=5)]


class Notes(MessagesState):
    notes: Annotated[list, operator.add]
    profile: dict


def assistant(saver):
    """Does what the last message's words say: calls a tool, asks, edits in place or delegates."""

    def think(state):
        last, first = state["messages"][-1], state["messages"][0]
        update = {"notes": [{"seen": len(state["messages"])}], **reply(state)}
        if "scribble" in last.content:
            first.additional_kwargs["marks"] = [*first.additional_kwargs.get("marks", []), last.id]
        if "confirm" in last.content:
            update["profile"] = {"answer": interrupt("Sure?")}
        if "tool" in last.content:
            call = {"name": "tides", "args": {"hour": 12.0}, "id": last.id}
            update["messages"][:0] = [
                AIMessage("", tool_calls=[call], id=f"{last.id}.call"),
                ToolMessage("High. " * 900, tool_call_id=last.id, id=f"{last.id}.result"),
            ]
        return update

    def route(state):
        return "helper" if "delegate" in state["messages"][-1].content else "__end__"

    builder = StateGraph(Notes).add_node(think).add_node("helper", chat(None))
    return builder.add_edge(START, "think").add_conditional_edges("think", route).compile(saver)
