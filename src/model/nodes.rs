//! The seam that lets one fold, capture, merge and set of mutations serve a record in memory and a
//! conversation whose content is still in its rows.

use super::{Ix, Summary, Tree};
use crate::fold::Context;
use crate::{Content, Header, Mode, NodeContent, Result};

pub(crate) trait Nodes<C: NodeContent> {
    fn header(&self) -> &Header;

    fn tree(&self) -> &Tree;

    fn summary(&self, ix: Ix) -> Summary;

    fn content(&self, ix: Ix) -> Result<Content<C>>;

    /// Says that the content of these nodes is about to be asked for, so that it is fetched together.
    fn prefetch(&self, _nodes: &[Ix]) -> Result<()> {
        Ok(())
    }

    /// Whether `apply_turns` can start at this node.
    fn stands_alone(&self, ix: Ix) -> bool {
        self.summary(ix).marks.turns == Some(Mode::Snapshot)
    }

    /// Applies the turns entries of these nodes, which all have one, in order.
    fn apply_turns(&self, nodes: &[Ix], context: &mut Context) -> Result<()> {
        for &ix in nodes {
            context.apply_content(&self.content(ix)?);
        }
        Ok(())
    }
}

pub(crate) trait Edit<C: NodeContent>: Nodes<C> {
    fn header_mut(&mut self) -> &mut Header;

    fn tree_mut(&mut self) -> &mut Tree;

    /// Sets the content of a node, or of the first node of the tree that has none yet.
    fn set_content(&mut self, ix: Ix, content: Content<C>);

    fn change<T>(&mut self, ix: Ix, change: impl FnOnce(&mut C) -> Result<T>) -> Result<T> {
        let mut content = self.content(ix)?;
        let result = change(&mut content)?;
        self.set_content(ix, content);
        Ok(result)
    }
}
