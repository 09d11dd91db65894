//! One node with its links, on its own or inside a record.

use std::ops::Deref;

use super::header::optional;
use crate::json::{ObjectWriter, Reader, write_array, write_string};
use crate::model::{Ix, Nodes, Tree};
use crate::{Checkpoint, Content, Exchange, Json, NodeContent, NodeId, Record, Result, Schema};

/// A node on its own, with links that name other nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct Node<C = Exchange> {
    /// The node's id.
    pub id: NodeId,
    /// None for a root.
    pub parent: Option<NodeId>,
    /// In the order that the user sees them.
    pub children: Vec<NodeId>,
    /// The child last visited.
    pub selected_child: Option<NodeId>,
    /// What the node holds.
    pub content: Content<C>,
}

impl<C: NodeContent> Node<C> {
    /// Reads one value of a record's `nodes`.
    pub fn from_json(id: impl Into<NodeId>, json: &Json) -> Result<Self> {
        Self::read(id.into(), &mut Reader::new(json))
    }

    /// The node as a value of a record's `nodes`, which does not hold its id.
    pub fn to_json(&self) -> Json {
        let children = self.children.iter().map(NodeId::as_str);
        Json::build(|out| {
            write(out, self.parent.as_deref(), children, self.selected_child.as_deref(), &*self.content)
        })
    }

    pub(crate) fn read(id: NodeId, reader: &mut Reader<'_>) -> Result<Self> {
        Self::read_with(id, reader, C::Fields::default())
    }

    /// As `read`, with `fields` standing for those that the JSON lacks.
    pub(crate) fn read_with(id: NodeId, reader: &mut Reader<'_>, mut fields: C::Fields) -> Result<Self> {
        let (mut parent, mut children, mut selected_child) = (None, Vec::new(), None);
        let read = reader.object("the node", |reader, key| {
            let field = key.raw();
            let link = |reader: &mut Reader<'_>| NodeId::read(reader.escaped(field)?, field);
            match field {
                "children" => children = reader.list(field, link)?,
                "selected_child" => selected_child = reader.optional(link)?,
                _ if field == C::PARENT_KEY => parent = reader.optional(link)?,
                _ => C::read_field(&mut fields, key, reader)?,
            }
            Ok(())
        });
        match read.and_then(|()| C::from_fields(fields)) {
            Ok(content) => Ok(Self { id, parent, children, selected_child, content: content.into() }),
            Err(error) => Err(error.within(format_args!("node {id:?}"))),
        }
    }

    pub(crate) fn in_tree(tree: &Tree, ix: Ix, content: Content<C>) -> Self {
        let id = |ix: Ix| tree.id(ix).clone();
        Self {
            id: id(ix),
            parent: tree.parent(ix).map(id),
            children: tree.children(ix).iter().copied().map(id).collect(),
            selected_child: tree.selected(ix).map(id),
            content,
        }
    }
}

/// Writes a node's keys in the order that shinychat does.
fn write<'a, C: NodeContent>(
    out: &mut String,
    parent: Option<&str>,
    children: impl Iterator<Item = &'a str>,
    selected_child: Option<&str>,
    content: &C,
) {
    let mut object = ObjectWriter::new(out);
    optional(&mut object, C::SCHEMA, C::PARENT_KEY, parent);
    write_array(object.key("children"), children, write_string);
    if C::SCHEMA == Schema::V1 {
        content.write_fields(&mut object);
    }
    optional(&mut object, C::SCHEMA, "selected_child", selected_child);
    if C::SCHEMA == Schema::V2 {
        content.write_fields(&mut object);
    }
    object.end();
}

/// A node inside a record. It dereferences to the node's content.
pub struct NodeRef<'a, C = Exchange> {
    pub(super) record: &'a Record<C>,
    pub(super) ix: Ix,
}

impl<'a, C: NodeContent> NodeRef<'a, C> {
    /// The node's id.
    pub fn id(self) -> &'a NodeId {
        self.record.tree().id(self.ix)
    }

    /// None for a root.
    pub fn parent(self) -> Option<Self> {
        self.record.tree().parent(self.ix).map(|ix| self.record.at(ix))
    }

    /// In the order that the user sees them.
    pub fn children(self) -> impl DoubleEndedIterator<Item = Self> + ExactSizeIterator {
        self.record.tree().children(self.ix).iter().map(move |&ix| self.record.at(ix))
    }

    /// The child last visited.
    pub fn selected_child(self) -> Option<Self> {
        self.record.tree().selected(self.ix).map(|ix| self.record.at(ix))
    }

    /// The node's place in [`Record::nodes`].
    pub fn position(self) -> usize {
        self.ix as usize
    }

    /// What the node holds.
    pub fn content(self) -> &'a Content<C> {
        &self.record.contents[self.position()]
    }

    /// A copy that stands on its own.
    pub fn to_node(self) -> Node<C> {
        Node::in_tree(self.record.tree(), self.ix, self.content().clone())
    }

    pub(super) fn write(self, out: &mut String) {
        let id = |node: Self| node.id().as_str();
        write(out, self.parent().map(id), self.children().map(id), self.selected_child().map(id), &*self);
    }
}

impl NodeRef<'_> {
    /// The checkpoint in effect: the stored one, or else the one that the status implies.
    pub fn checkpoint(self) -> Checkpoint {
        crate::chat::query::checkpoint(self.record, self.ix)
    }
}

impl<C: NodeContent> Deref for NodeRef<'_, C> {
    type Target = C;

    fn deref(&self) -> &C {
        self.content()
    }
}

impl<C> Clone for NodeRef<'_, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<C> Copy for NodeRef<'_, C> {}

impl<C: NodeContent> std::fmt::Debug for NodeRef<'_, C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.to_node().fmt(f)
    }
}
