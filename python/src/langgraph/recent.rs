//! The lists that each thread had lately, with their templates, within a budget of memory.

use std::sync::Arc;

use foldhash::HashMap;
use turntree::langgraph::List;

use super::template::Template;

/// The size at which the newer generation becomes the older, and the older is dropped.
const GENERATION_BYTES: usize = 64 << 20;

/// A list as it is stored, and the template of each item that can have one.
pub struct Known {
    pub list: List,
    pub templates: Vec<Option<Arc<Template>>>,
    bytes: usize,
}

impl Known {
    pub fn new(list: List, templates: Vec<Option<Arc<Template>>>) -> Self {
        // The text is held twice: as bytes, and in the template's strings.
        let bytes = 512 + list.items.iter().map(|item| 2 * item.bytes.len() + 2048).sum::<usize>();
        Self { list, templates, bytes }
    }
}

/// By name, and by whether it is a subgraph's. Those have a place of their own, so that they never displace
/// the outermost graph's lists.
type Channels = HashMap<(String, bool), Arc<Known>>;

/// A thread is in only one of the generations.
#[derive(Default)]
pub struct Recent {
    newer: HashMap<String, Channels>,
    older: HashMap<String, Channels>,
    newer_bytes: usize,
}

fn bytes(channels: &Channels) -> usize {
    channels.values().map(|known| known.bytes).sum()
}

impl Recent {
    pub fn channels(&self, thread: &str) -> Option<&Channels> {
        self.newer.get(thread).or_else(|| self.older.get(thread))
    }

    pub fn forget(&mut self, thread: &str) -> Channels {
        let newer = self.newer.remove(thread).inspect(|channels| self.newer_bytes -= bytes(channels));
        newer.or_else(|| self.older.remove(thread)).unwrap_or_default()
    }

    pub fn keep(&mut self, thread: &str, channel: (String, bool), known: Known) {
        let mut channels = self.forget(thread);
        if self.newer_bytes > GENERATION_BYTES {
            (self.older, self.newer_bytes) = (std::mem::take(&mut self.newer), 0);
        }
        channels.insert(channel, Arc::new(known));
        self.newer_bytes += bytes(&channels);
        self.newer.insert(thread.to_owned(), channels);
    }
}
