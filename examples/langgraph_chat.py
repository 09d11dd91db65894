"""A LangGraph chat that remembers, with a stand-in for the model. Run it twice."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph

from turntree.langgraph import TurntreeSaver


def model(state: MessagesState) -> MessagesState:
    return {"messages": [AIMessage(f"That makes {len(state['messages'])} messages so far.")]}


builder = StateGraph(MessagesState).add_node(model).add_edge(START, "model")

with TurntreeSaver("chats.turntree") as saver:
    graph = builder.compile(checkpointer=saver)
    config = {"configurable": {"thread_id": "ada"}}
    result = graph.invoke({"messages": [("user", "When is high tide?")]}, config)
    print(result["messages"][-1].content)
