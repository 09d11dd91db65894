//! A node's content, shared between the copies of a conversation in memory.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, OnceLock};

use super::Summary;
use crate::Exchange;

/// Content that is stored as an exchange.
pub(crate) trait AsExchange: Clone {
    fn as_exchange(&self) -> Cow<'_, Exchange>;
}

impl AsExchange for Exchange {
    fn as_exchange(&self) -> Cow<'_, Exchange> {
        Cow::Borrowed(self)
    }
}

/// A node's content, which it dereferences to. Clones share it until one of them is changed, and share
/// its digest, so saving a node again that has not changed costs nothing.
#[derive(Clone)]
pub struct Content<C>(Arc<(C, OnceLock<Summary>)>);

#[allow(private_bounds, reason = "only this crate's kinds of content have a size")]
impl<C: AsExchange> Content<C> {
    pub(crate) fn with_summary(content: C, summary: Summary) -> Self {
        Self(Arc::new((content, summary.into())))
    }

    /// About its size as JSON.
    pub fn json_bytes(&self) -> usize {
        self.summary().json_bytes()
    }

    /// The same, or 0 if finding that out would take reading it all.
    pub(crate) fn known_json_bytes(&self) -> usize {
        self.0.1.get().map_or(0, Summary::json_bytes)
    }

    #[inline]
    pub(crate) fn summary(&self) -> &Summary {
        self.0.1.get_or_init(|| Summary::of(&self.as_exchange()))
    }
}

impl<C> From<C> for Content<C> {
    fn from(content: C) -> Self {
        Self(Arc::new((content, OnceLock::new())))
    }
}

impl<C> Deref for Content<C> {
    type Target = C;

    fn deref(&self) -> &C {
        &self.0.0
    }
}

impl<C: Clone> DerefMut for Content<C> {
    fn deref_mut(&mut self) -> &mut C {
        let (content, summary) = Arc::make_mut(&mut self.0);
        summary.take();
        content
    }
}

impl<C: PartialEq> PartialEq for Content<C> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<C: fmt::Debug> fmt::Debug for Content<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
