"""An OpenAI agent that remembers, with a stand-in for the model. Run it twice."""

import asyncio

from agents import Agent, Runner, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message

from turntree.openai_agents import TurntreeSession


async def main() -> None:
    agent = Agent(name="Tides", model=ScriptedModel([[assistant_message("At 12:40.")]]))
    session = TurntreeSession("ada", "chats.turntree")
    result = await Runner.run(agent, "When is high tide?", session=session)
    print(result.final_output, f"That makes {len(await session.get_items())} items so far.")


set_tracing_disabled(True)
asyncio.run(main())
