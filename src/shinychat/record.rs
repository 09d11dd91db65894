//! A whole conversation in memory, of either schema, and its JSON.

use std::borrow::Cow;

use super::header::{self, optional};
use super::merge::Lineage;
use crate::chat::state;
use crate::json::{ObjectWriter, Reader};
use crate::model::{Ix, Nodes, StateKey, Summary, Tree};
use crate::{
    Content, Error, Exchange, Header, Json, Message, Node, NodeContent, NodeId, NodeRef, Result, Schema,
    Text, V1Node, Writer,
};

/// A whole conversation, by default of schema 2. Its tree is always well formed.
///
/// It remembers what it held when it was read or last saved, so [`Store::put`](crate::Store::put) takes from it
/// only what has been changed since. A clone goes its own way from there.
#[derive(Debug, PartialEq)]
pub struct Record<C = Exchange> {
    /// The record's own fields.
    pub header: Header,
    pub(super) tree: Tree,
    pub(super) contents: Vec<Content<C>>,
    pub(crate) lineage: Lineage,
}

impl<C: Clone> Clone for Record<C> {
    fn clone(&self) -> Self {
        let (header, lineage) = (self.header.clone(), self.lineage.of_clone(&self.header));
        Self { header, tree: self.tree.clone(), contents: self.contents.clone(), lineage }
    }
}

/// A whole conversation of schema 1.
pub type RecordV1 = Record<V1Node>;

/// A record taken apart, with links that nothing has checked.
#[derive(Debug, Clone, PartialEq)]
pub struct Parts<C = Exchange> {
    /// The record's own fields.
    pub header: Header,
    /// In order of creation.
    pub nodes: Vec<Node<C>>,
    /// The end of the displayed branch.
    pub leaf: Option<NodeId>,
}

impl<C: NodeContent> Parts<C> {
    /// Reads the fields of a record of this schema.
    pub fn from_json(json: &Json) -> Result<Self> {
        Self::read(json, |id, reader| Node::read(id, reader).map(Some))
    }

    /// As `from_json`, with `read_node` to consume each value of `nodes`.
    pub(crate) fn read(
        json: &Json,
        mut read_node: impl FnMut(NodeId, &mut Reader<'_>) -> Result<Option<Node<C>>>,
    ) -> Result<Self> {
        if !json.is_object() {
            return Err(Error::record("the record", "must be an object"));
        }
        if Schema::of(json)? != C::SCHEMA {
            return Err(Error::record("schema_version", format!("must be {} here", C::SCHEMA.number())));
        }
        let (mut fields, mut nodes, mut leaf) = (header::Fields::default(), Vec::new(), None);
        Reader::new(json).object("the record", |reader, key| match key.raw() {
            "nodes" => reader.object("nodes", |reader, id| {
                read_node(NodeId::read(id, "a node's id")?, reader).map(|node| nodes.extend(node))
            }),
            field if field == C::LEAF_KEY => {
                reader.optional(|reader| NodeId::read(reader.escaped(field)?, field)).map(|id| leaf = id)
            }
            _ => fields.read(C::SCHEMA, key, reader),
        })?;
        let number = |node: &Node<C>| node.id.split('_').nth(1)?.parse::<u32>().ok();
        let header =
            fields.finish(C::SCHEMA, || i64::from(nodes.iter().filter_map(number).max().unwrap_or(0)) + 1)?;
        Ok(Self { header, nodes, leaf })
    }

    /// Checks that the nodes form a tree, and names the node where they do not.
    pub fn to_record(&self) -> Result<Record<C>> {
        Record::from_nodes(self.header.clone(), &self.nodes.iter().collect::<Vec<_>>(), self.leaf.as_deref())
    }
}

impl<C: NodeContent> Record<C> {
    /// Reads and checks a record of this schema.
    pub fn from_json(json: &Json) -> Result<Self> {
        Parts::from_json(json)?.to_record()
    }

    /// Puts a record together from nodes that stay with the caller, and checks that they form a tree.
    pub fn from_nodes(header: Header, nodes: &[&Node<C>], leaf: Option<&str>) -> Result<Self> {
        let tree = Tree::from_nodes(nodes, leaf)?;
        if let (Schema::V2, &[first, second, ..]) = (C::SCHEMA, tree.roots()) {
            return Err(Error::tree(
                tree.id(second),
                format!("has no parent, but the root is {:?}", tree.id(first)),
            ));
        }
        Ok(Self::assemble(header, tree, nodes.iter().map(|node| node.content.clone()).collect()))
    }

    pub(crate) fn assemble(mut header: Header, tree: Tree, contents: Vec<Content<C>>) -> Self {
        header.values = (C::SCHEMA == Schema::V1).then(|| header.values.unwrap_or_else(Json::empty_object));
        Self { header, tree, contents, lineage: Lineage::default() }
    }

    /// The record as shinychat spells it: v1 with every null, v2 without them.
    pub fn to_json(&self) -> Json {
        self.write_with(NodeRef::write)
    }

    /// The record's JSON, with each node as `write_node` spells it.
    pub(crate) fn write_with<'a>(&'a self, mut write_node: impl FnMut(NodeRef<'a, C>, &mut String)) -> Json {
        Json::build(|out| {
            out.reserve(self.contents.iter().map(|content| content.known_json_bytes() + 400).sum());
            let mut record = ObjectWriter::new(out);
            self.header.write_opening(&mut record, C::SCHEMA);
            let mut nodes = ObjectWriter::new(record.key("nodes"));
            for node in self.nodes() {
                write_node(node, nodes.key(Text::from(node.id().as_str()).escaped()));
            }
            nodes.end();
            record.scalar("next_node_seq", self.header.next_node_seq);
            optional(&mut record, C::SCHEMA, C::LEAF_KEY, self.leaf().map(|leaf| leaf.id().as_str()));
            self.header.write_closing(&mut record, C::SCHEMA);
            record.end();
        })
    }

    /// Takes the record apart, for changes that its methods do not offer.
    pub fn to_parts(&self) -> Parts<C> {
        let leaf = self.leaf().map(|leaf| leaf.id().clone());
        Parts { header: self.header.clone(), nodes: self.nodes().map(NodeRef::to_node).collect(), leaf }
    }

    /// Every node, in order of creation.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeRef<'_, C>> + ExactSizeIterator {
        self.tree.all().map(|ix| self.at(ix))
    }

    /// The node with this id.
    pub fn node(&self, id: &str) -> Result<NodeRef<'_, C>> {
        self.tree.require(id).map(|ix| self.at(ix))
    }

    /// The content of the node with this id, to change it directly.
    pub fn content_mut(&mut self, id: &str) -> Result<&mut C> {
        let ix = self.tree.require(id)?;
        self.lineage.note_change();
        Ok(&mut self.contents[ix as usize])
    }

    /// The nodes with no parent. A v2 record has one; a v1 record gains one when its first message is edited.
    pub fn roots(&self) -> Vec<NodeRef<'_, C>> {
        self.refs(self.tree.roots())
    }

    /// The end of the displayed branch: `active_leaf`, or in v1 `current_leaf`. It may have children.
    pub fn leaf(&self) -> Option<NodeRef<'_, C>> {
        self.tree.leaf().map(|ix| self.at(ix))
    }

    /// The nodes from the root to `at`, by default the leaf.
    pub fn path(&self, at: Option<&str>) -> Result<Vec<NodeRef<'_, C>>> {
        Ok(self.refs(&self.tree.path(self.tree.resolve(at)?)))
    }

    /// The children of a node's parent, itself included.
    pub fn siblings(&self, id: &str) -> Result<Vec<NodeRef<'_, C>>> {
        Ok(self.refs(self.tree.siblings(self.tree.require(id)?)))
    }

    /// The list of turns that the model has at `at`, by default the leaf.
    pub fn turns(&self, at: Option<&str>) -> Result<Json> {
        state::turns(self, self.tree.resolve(at)?)
    }

    /// The size of its nodes' content as JSON.
    pub(crate) fn json_bytes(&self) -> usize {
        self.contents.iter().map(Content::json_bytes).sum()
    }

    pub(crate) fn at(&self, ix: Ix) -> NodeRef<'_, C> {
        NodeRef { record: self, ix }
    }

    pub(super) fn refs(&self, nodes: &[Ix]) -> Vec<NodeRef<'_, C>> {
        nodes.iter().map(|&ix| self.at(ix)).collect()
    }
}

impl<C: NodeContent> Nodes for Record<C> {
    fn tree(&self) -> &Tree {
        &self.tree
    }

    #[inline]
    fn summary(&self, ix: Ix) -> &Summary {
        self.contents[ix as usize].summary()
    }

    fn shown(&self, ix: Ix) -> Result<Vec<Message>> {
        Ok(self.exchange(ix)?.displayed().cloned().collect())
    }

    fn details(&self, ix: Ix) -> Result<Option<Json>> {
        Ok(self.exchange(ix)?.details())
    }

    fn read_payloads(&self, nodes: &[Ix], key: StateKey, out: &mut Vec<u8>) -> Result<()> {
        for &ix in nodes {
            if let Some(at) = self.summary(ix).position(key) {
                out.extend_from_slice(&self.exchange(ix)?.state[at].1.payload().1);
            }
        }
        Ok(())
    }

    fn exchange(&self, ix: Ix) -> Result<Cow<'_, Exchange>> {
        Ok(self.contents[ix as usize].as_exchange())
    }
}

/// A record of either schema.
#[derive(Debug, Clone, PartialEq)]
pub enum AnyRecord {
    /// Schema 1.
    V1(RecordV1),
    /// Schema 2.
    V2(Record),
}

impl AnyRecord {
    /// Reads and checks a record from JSON text.
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_json(&Json::parse(text)?)
    }

    /// Reads and checks a record of the schema that it declares.
    pub fn from_json(json: &Json) -> Result<Self> {
        match Schema::of(json)? {
            Schema::V1 => Record::from_json(json).map(Self::V1),
            Schema::V2 => Record::from_json(json).map(Self::V2),
        }
    }

    /// The record as shinychat spells it.
    pub fn to_json(&self) -> Json {
        match self {
            Self::V1(record) => record.to_json(),
            Self::V2(record) => record.to_json(),
        }
    }

    /// The record as v2, upgraded if need be.
    pub fn into_v2(self) -> Record {
        match self {
            Self::V1(record) => record.upgrade().record,
            Self::V2(record) => record,
        }
    }

    /// Which of the two it is.
    pub fn schema(&self) -> Schema {
        match self {
            Self::V1(_) => Schema::V1,
            Self::V2(_) => Schema::V2,
        }
    }

    /// How many nodes it has, on all branches.
    pub fn node_count(&self) -> usize {
        match self {
            Self::V1(record) => record.tree.len(),
            Self::V2(record) => record.tree.len(),
        }
    }

    /// The record's own fields.
    pub fn header(&self) -> &Header {
        match self {
            Self::V1(record) => &record.header,
            Self::V2(record) => &record.header,
        }
    }

    /// Stands for whoever has this record open.
    pub fn writer(&self) -> Writer {
        self.lineage().writer.clone()
    }

    /// Says that this record is the next version of the one that `writer` stands for. It is for a program
    /// that keeps its records in another form, and builds them afresh to save them.
    pub fn set_writer(&mut self, writer: Writer) {
        match self {
            Self::V1(record) => record.lineage = writer.into(),
            Self::V2(record) => record.lineage = writer.into(),
        }
    }

    /// The record's own fields, to change them.
    pub fn header_mut(&mut self) -> &mut Header {
        match self {
            Self::V1(record) => &mut record.header,
            Self::V2(record) => &mut record.header,
        }
    }
}

impl<C: NodeContent> From<Record<C>> for AnyRecord {
    fn from(record: Record<C>) -> Self {
        C::into_any(record)
    }
}
