"""The app that the browser tests drive. STORE is "files", "default", or a store's location."""

import os

from chatlas import ChatOpenAICompletions, ContentToolResult
from htmltools import HTMLDependency, div
from shiny import App, ui
from shinychat import Chat, chat_ui
from shinychat.types import FileConversationStore, HistoryOptions, ToolResultDisplay


def gauge() -> ContentToolResult:
    """Read the tide gauge."""
    style = HTMLDependency("gauge", "1.0", head="<style>.gauge { color: rgb(1, 2, 3) }</style>")
    display = ToolResultDisplay(html=div("4.2 metres", style, class_="gauge"), open=True)
    return ContentToolResult(value="high water", extra={"display": display})


def new_store():
    location = os.environ["STORE"]
    if location == "files":
        return FileConversationStore()
    from turntree.shinychat import TurntreeStore

    return TurntreeStore(None if location == "default" else location)


def server(input, output, session):
    client = ChatOpenAICompletions(base_url=os.environ["MODEL_URL"], api_key="unused", model="echo")
    client.register_tool(gauge)
    Chat("chat", client=client, history=HistoryOptions(store=new_store(), scope="ada", title=None))


app = App(ui.page_fillable(chat_ui("chat")), server)
