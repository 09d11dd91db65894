//! turntree as the storage of a streaming chat program: `cargo run --example backend`.

use serde::{Deserialize, Serialize};
use serde_json::json;
use turntree::{Json, ListOptions, NodeId, Order, Partition, Result, Store};

#[derive(Serialize, Deserialize)]
struct Turn {
    role: String,
    content: String,
}

/// Stands in for a model.
fn tokens(context: &[Turn]) -> Vec<String> {
    format!("I have been sent {} turns.", context.len()).split_inclusive(' ').map(str::to_owned).collect()
}

/// The question is saved before the model is asked, and the answer as it comes.
fn ask(store: &Store, owner: &Partition, id: &str, question: &str, parent: Option<&str>) -> Result<NodeId> {
    let reply = store.reply(owner, id, &Turn { role: "user".into(), content: question.into() }, parent)?;
    for token in tokens(&reply.context::<Vec<Turn>>()?) {
        reply.write(token)?;
    }
    reply.finish()?;
    Ok(reply.node().clone())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let store = Store::open(directory.path().join("chats.turntree"))?;
    let (ada, id) = (Partition::new("chat", "ada@example.com"), turntree::new_conversation_id());
    store.create(&ada, &id, "Tides")?;

    let first = ask(&store, &ada, &id, "When is high tide?", None)?;
    ask(&store, &ada, &id, "Can I leave at noon?", None)?;
    ask(&store, &ada, &id, "And be back by six?", None)?;
    // An edit is a reply under the same parent. Its context stops short of the edited question.
    let edited = ask(&store, &ada, &id, "Can I leave at dawn?", Some(&first))?;

    for version in store.siblings(&ada, &id, &edited)? {
        store.select_branch(&ada, &id, &version)?;
        println!("The branch through {version}:");
        for Turn { role, content } in store.turns(&ada, &id, None)?.to_serde::<Vec<Turn>>()? {
            println!("  {role:9} {content}");
        }
    }

    let pinned = Json::from_serde(&json!({"pinned": true}))?;
    store.update(&ada, &id, &pinned)?;
    let sidebar = ListOptions { order: Order::Updated, filter: Some(pinned), ..ListOptions::default() };
    println!("The sidebar: {}", serde_json::to_string(&store.list_with(&ada, &sidebar)?)?);
    Ok(())
}
