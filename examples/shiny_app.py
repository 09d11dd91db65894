"""A chat whose history is kept by turntree. It needs no API key.

    pip install '.[shinychat]' chatlas
    shiny run examples/shiny_app.py

Send a few messages, edit one, and open the same conversation in a second tab. Then stop the server,
however rudely, and start it again. The history is in .shinychat/conversations/history.turntree.
"""

from chatlas import ChatOpenAICompletions
from shiny import App, Inputs, Outputs, Session, ui
from shinychat import Chat, chat_ui
from shinychat.types import HistoryOptions
from stand_in_model import StandInModel

from turntree.shinychat import TurntreeStore

model = StandInModel()
store = TurntreeStore()


def server(input: Inputs, output: Outputs, session: Session) -> None:
    # For a real model, use any other chatlas client, such as ChatAnthropic().
    client = ChatOpenAICompletions(base_url=model.url, api_key="unused", model="echo")
    Chat("chat", client=client, history=HistoryOptions(store=store, title=None))


app = App(ui.page_fillable(chat_ui("chat"), title="turntree"), server)
