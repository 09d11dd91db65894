"""A stand-in for a model, on loopback, that speaks enough of OpenAI's chat completions API.

It repeats what it is told and counts the messages that came before, which shows the context that
a branch restores. A message that names one of the chat's tools makes it call that tool.
"""

import json
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, str):
        return content
    return " ".join(part["text"] for part in content if part["type"] == "text")


def reply(request: dict[str, Any]) -> Iterator[tuple[dict[str, Any], str | None]]:
    """Yield each piece of the reply, with the reason for stopping on the last."""
    *earlier, last = (message for message in request["messages"] if message["role"] != "system")
    said = text_of(last)
    tools = [tool["function"]["name"] for tool in request.get("tools", [])]
    named = [name for name in tools if name in said and last["role"] == "user"]
    if named:
        function = {"name": named[0], "arguments": "{}"}
        call = {"index": 0, "id": f"call_{len(earlier)}", "type": "function", "function": function}
        yield {"role": "assistant", "tool_calls": [call]}, None
        yield {}, "tool_calls"
    else:
        speaker = "The tool" if last["role"] == "tool" else "You"
        yield {"role": "assistant", "content": f"{speaker} said: {said}"}, None
        yield {"content": f" ({len(earlier)} messages came before.)"}, None
        yield {}, "stop"


class StandInModel(ThreadingHTTPServer):
    """Serves from the moment it is made. `requests` holds what it has been sent."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests: list[dict[str, Any]] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: StandInModel

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        chunk = {"id": "reply", "object": "chat.completion.chunk", "created": 0, "model": "echo"}
        for delta, reason in reply(request):
            choices = [{"index": 0, "delta": delta, "finish_reason": reason}]
            self.wfile.write(f"data: {json.dumps({**chunk, 'choices': choices})}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")

    def log_message(self, format: str, *args: Any) -> None:
        pass
