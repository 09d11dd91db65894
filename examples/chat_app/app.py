"""A chat app on FastAPI that needs no API key.

pip install . fastapi uvicorn
uvicorn app:app --app-dir examples/chat_app
"""

import asyncio
import os
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated, Any

from fastapi import Body, FastAPI, Request
from fastapi.responses import FileResponse, JSONResponse, StreamingResponse

import turntree

app = FastAPI()
store = turntree.AsyncStore(os.environ.get("STORE", "chats.turntree"))
# In an app with logins, the second string is the user's id.
OWNER = ("chat", "guest")

Text = Annotated[str, Body(embed=True)]


async def model(context: list[dict[str, Any]]) -> AsyncIterator[str]:
    """Stand in for a model: repeat the question, and count the messages before it."""
    said = f"You said: {context[-1]['content']} ({len(context) - 1} messages came before.)"
    for number, word in enumerate(said.split(" ")):
        await asyncio.sleep(0.05)
        yield f" {word}" if number else word


@app.get("/chats")
async def sidebar() -> Any:
    pinned = await store.list(OWNER, order="updated", where={"pinned": True})
    return pinned + await store.list(OWNER, order="updated", where={"pinned": None}, limit=50)


@app.get("/search")
async def search(text: str) -> Any:
    return await store.search(OWNER, text, limit=50)


@app.post("/chats")
async def create(title: Text) -> str:
    return await store.create(OWNER, title=title)


@app.post("/chats/{id}/pin")
async def pin(id: str, pinned: Annotated[bool, Body(embed=True)]) -> None:
    await store.update(OWNER, id, {"pinned": pinned or None})


@app.get("/chats/{id}")
async def page(id: str, before: str | None = None) -> Any:
    return await store.last(OWNER, id, 20, before)


@app.post("/chats/{id}/branch")
async def show_branch(id: str, node: Text) -> None:
    await store.select_branch(OWNER, id, node)


@app.post("/chats/{id}/reply")
async def ask(id: str, text: Text, parent: Annotated[str | None, Body()] = None) -> Any:
    """Send, edit and regenerate are all this: they differ only in their text and their parent."""

    async def tokens() -> AsyncIterator[str]:
        async with store.reply(OWNER, id, text, parent=parent) as reply:
            async for token in model(reply.context):
                reply.write(token)
                yield token

    return StreamingResponse(tokens(), media_type="text/plain")


@app.get("/")
async def index() -> FileResponse:
    return FileResponse(Path(__file__).with_name("index.html"))


@app.exception_handler(turntree.NotFoundError)
async def not_found(_request: Request, error: Exception) -> JSONResponse:
    return JSONResponse({"detail": str(error)}, status_code=404)
