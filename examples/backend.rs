//! turntree as the storage of a chat program: `cargo run --example backend`.

use serde_json::{Value, json};
use turntree::{Json, Message, NewExchange, NodeId, Partition, Status, Store};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Stands in for a model.
fn ask(context: &[Value]) -> String {
    format!("I have been sent {} turns.", context.len())
}

/// Answers a pending exchange with the context of its own branch.
fn answer(store: &Store, partition: &Partition, id: &str, node: &NodeId, question: &str) -> Result<()> {
    let mut context: Vec<Value> = store.state_before(partition, id, node)?.turns.to_serde()?;
    context.push(json!({"role": "user", "content": question}));
    let reply = ask(&context);
    context.push(json!({"role": "assistant", "content": reply}));

    store.add_message(partition, id, node, &Message::assistant(reply))?;
    store.capture_turns(partition, id, node, &Json::from_serde(&context)?, None)?;
    Ok(store.finish(partition, id, node, Status::Ok, None)?)
}

fn main() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let store = Store::open(directory.path().join("chats.turntree"))?;
    let (partition, id) = (Partition::new("chat", "ada@example.com"), turntree::new_conversation_id());
    store.create(&partition, &id, "Tides")?;

    let mut nodes = Vec::new();
    for question in ["When is high tide?", "Can I leave at noon?", "And be back by six?"] {
        // The question is saved before the model is asked, so a crash cannot lose it.
        let node = store.append(
            &partition,
            &id,
            &NewExchange { input: Some(Message::user(question)), ..NewExchange::default() },
        )?;
        answer(&store, &partition, &id, &node, question)?;
        nodes.push(node);
    }

    // An edit starts a branch, whose context stops short of the edited question.
    let edited = store.edit(&partition, &id, &nodes[1], Message::user("Can I leave at dawn?"))?;
    answer(&store, &partition, &id, &edited, "Can I leave at dawn?")?;

    for version in store.siblings(&partition, &id, &edited)? {
        store.select_branch(&partition, &id, &version)?;
        println!("The branch through {version}:");
        for message in store.transcript(&partition, &id)? {
            println!("  {:9} {}", message.role().unwrap_or_default(), message.text());
        }
    }
    Ok(())
}
