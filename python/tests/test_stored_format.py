"""The adapters read what the release that fixed format 2 wrote for them."""

import shutil
from pathlib import Path

import pytest

STORES = Path(__file__).parents[2] / "tests" / "format-2"


@pytest.fixture(params=["plain", "encrypted"])
def key(request, path):
    """The key of the store that is now at `path`."""
    shutil.copy(STORES / f"{request.param}.turntree", path)
    return "02" * 32 if request.param == "encrypted" else None


def test_a_thread_goes_on(path, key):
    pytest.importorskip("langgraph")
    from graphs import ask, chat, config

    from turntree.langgraph import TurntreeSaver

    with TurntreeSaver(path, key=key) as saver:
        graph = chat(saver)
        assert len(list(graph.get_state_history(config()))) == 6
        said = [message.content for message in graph.invoke(ask("Rain?"), config())["messages"]]
    assert said == ["Tide?", "About Tide?", "Wind?", "About Wind?", "Rain?", "About Rain?"]


async def test_a_session_has_its_items(path, key):
    from turntree.openai_agents import TurntreeSession

    assert await TurntreeSession("agent", path, key=key).get_items() == [
        {"role": "user", "content": "Tide?"},
        {"role": "assistant", "content": "High."},
    ]
