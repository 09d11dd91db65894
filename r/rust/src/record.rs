//! A record as the list that shinychat works on, and back.

use foldhash::HashMap;
use savvy::{FunctionSexp, ListSexp, Sexp};
use turntree::{Content, Json, Node, NodeId, NodeRef, Parts, RecordV1, TitleSource, V1Node};

use crate::decode;
use crate::failure::{Result, invalid};
use crate::value::{Value, call, identical, member, text, texts};

/// Each node's `turns` and `ui` as R last had them, with what they stand for.
///
/// So a save encodes only what changed. It also keeps the stored text of a turn that jsonlite would not
/// write the same way twice, which would make it another node.
#[derive(Default)]
pub struct Known(HashMap<NodeId, KnownNode>);

struct KnownNode {
    turns: Value,
    ui: Value,
    content: Content<V1Node>,
}

/// The R functions that write values as the file store does.
pub struct Encoders {
    /// A list of turns, to a character vector.
    pub turns: FunctionSexp,
    /// Any other list, to JSON text.
    pub json: FunctionSexp,
}

/// The list that the file store's `get` would give.
pub fn to_list(record: &RecordV1, unserialize: &FunctionSexp) -> Result<(Value, Known)> {
    let optional = |text: Option<&str>| text.map_or_else(|| Ok(Value::null()), Value::string);
    let link = |node: Option<NodeRef<'_, V1Node>>| optional(node.map(|node| node.id().as_str()));
    // R writes an empty list as `[]`, which is stored as `{}`.
    let map = |json: Option<&Json>| {
        json.filter(|json| json.as_str() != "{}").map_or_else(|| Value::list([]), decode::plain)
    };

    let (mut known, mut nodes) = (Known::default(), Vec::new());
    for node in record.nodes() {
        let turns = decode::turns(&node.turns, unserialize)?;
        let ui = match &node.ui {
            Some(messages) => Value::list(messages.iter().map(|message| decode::plain(message.json())))?,
            None => Value::null(),
        };
        let fields = Value::named_list([
            ("parent", link(node.parent())),
            ("children", Value::list(node.children().map(|child| link(Some(child))))),
            ("turns", Ok(Value::new(turns.sexp()))),
            ("ui", Ok(Value::new(ui.sexp()))),
            ("selected_child", link(node.selected_child())),
        ])?;
        nodes.push((node.id().as_str(), Ok(fields)));
        known.0.insert(node.id().clone(), KnownNode { turns, ui, content: node.to_node().content });
    }

    let header = &record.header;
    let bookmark = header.bookmark_state_id.as_ref().map(|id| id.to_string_lossy());
    let list = Value::named_list([
        ("schema_version", Value::scalar(1)),
        ("id", Value::string(&header.id)),
        ("title", Value::string(&header.title.to_string_lossy())),
        ("title_source", optional(header.title_source.map(TitleSource::as_str))),
        ("response_count", decode::plain(&header.response_count.into())),
        ("created_at", Value::string(header.created_at.as_str())),
        ("updated_at", Value::string(header.updated_at.as_str())),
        ("client_info", map(Some(&header.client_info))),
        ("current_leaf", link(record.leaf())),
        ("nodes", if nodes.is_empty() { Value::list([]) } else { Value::named_list(nodes) }),
        ("values", map(header.values.as_ref())),
        ("bookmark_state_id", optional(bookmark.as_deref())),
    ])?;
    Ok((list, known))
}

/// The record that has these `nodes`, and the other fields that are in the JSON text `header`.
pub fn from_list(header: &str, nodes: Sexp, known: &mut Known, encoders: &Encoders) -> Result<RecordV1> {
    let mut parts = Parts::<V1Node>::from_json(&Json::parse(header)?)?;
    if !nodes.is_null() {
        for (id, node) in as_list(nodes, || "nodes".to_owned())?.iter() {
            if id.is_empty() {
                return Err(invalid("nodes", "must all have names"));
            }
            parts.nodes.push(read_node(id.into(), node, known, encoders)?);
        }
    }
    // R's records do not say which number comes next.
    let numbers = parts.nodes.iter().filter_map(|node| node.id.split('_').nth(1)?.parse::<u32>().ok());
    parts.header.next_node_seq = i64::from(numbers.max().unwrap_or(0)) + 1;
    Ok(parts.to_record()?)
}

fn read_node(id: NodeId, node: Sexp, known: &mut Known, encoders: &Encoders) -> Result<Node<V1Node>> {
    let node = as_list(node, || format!("node {id:?}"))?;
    let links = |field: &str| {
        node_ids(member(&node, field))
            .ok_or_else(|| invalid(format!("node {id:?}: {field}"), "must hold ids of nodes"))
    };
    Ok(Node {
        parent: links("parent")?.pop(),
        children: links("children")?,
        selected_child: links("selected_child")?.pop(),
        content: content(&id, member(&node, "turns"), member(&node, "ui"), known, encoders)?,
        id,
    })
}

/// From NULL, a character vector, or a list of strings.
fn node_ids(value: Sexp) -> Option<Vec<NodeId>> {
    let strings = |value: &Sexp| Some(texts(value)?.iter().map(|id| NodeId::from(&**id)).collect::<Vec<_>>());
    if value.is_null() {
        Some(Vec::new())
    } else if value.is_list() {
        ListSexp(value.0).values_iter().map(|id| strings(&id)?.pop()).collect()
    } else {
        strings(&value)
    }
}

fn content(
    id: &NodeId,
    turns: Sexp,
    ui: Sexp,
    known: &mut Known,
    encoders: &Encoders,
) -> Result<Content<V1Node>> {
    let before = known.0.get(id).filter(|before| identical(&before.turns.sexp(), &turns));
    if let Some(before) = before.filter(|before| identical(&before.ui.sexp(), &ui)) {
        return Ok(before.content.clone());
    }
    let encode = |encoder, value: &Sexp, field: &str| {
        if value.is_null() || value.is_list() {
            call(encoder, Sexp(value.0))
        } else {
            Err(invalid(format!("node {id:?}: {field}"), "must be a list"))
        }
    };
    let turns_json = match before {
        Some(before) => before.content.turns.clone(),
        None => {
            let strings = encode(&encoders.turns, &turns, "turns")?;
            Json::array(texts(&strings.sexp()).unwrap_or_default().iter().map(|turn| Json::from(&**turn)))
        }
    };
    let ui_json = Json::parse(&text(&encode(&encoders.json, &ui, "ui")?.sexp(), "ui")?)?;
    let content =
        Node::<V1Node>::from_json(id.clone(), &Json::object([("turns", turns_json), ("ui", ui_json)]))?
            .content;
    let (turns, ui) = (Value::new(turns), Value::new(ui));
    known.0.insert(id.clone(), KnownNode { turns, ui, content: content.clone() });
    Ok(content)
}

fn as_list(value: Sexp, place: impl Fn() -> String) -> Result<ListSexp> {
    value.try_into().map_err(|_| invalid(place(), "must be a list"))
}
