//! Opens stores, once each.

use std::cell::RefCell;
use std::path::PathBuf;
use std::rc::{Rc, Weak};
use std::time::Duration;

use savvy::savvy;
use turntree::{EncryptionKey, Store};

#[savvy]
pub struct Engine(pub Rc<Store>);

#[derive(PartialEq)]
pub struct Settings {
    pub location: PathBuf,
    pub legacy_dir: Option<PathBuf>,
    pub key: Option<Vec<u8>>,
    pub timeout: Duration,
}

thread_local! {
    /// An app may make a store for each visitor, and should not pay for a file or connections each time.
    static OPEN: RefCell<Vec<(Settings, Weak<Store>)>> = const { RefCell::new(Vec::new()) };
}

impl Engine {
    pub fn open(settings: Settings) -> turntree::Result<Self> {
        OPEN.with_borrow_mut(|open| {
            open.retain(|(_, store)| store.strong_count() > 0);
            if let Some(store) =
                open.iter().find(|(own, _)| *own == settings).and_then(|(_, store)| store.upgrade())
            {
                return Ok(Self(store));
            }
            let key = settings.key.as_deref().map(EncryptionKey::from_bytes).transpose()?;
            let mut options = Store::options().timeout(settings.timeout).key(key);
            if let Some(directory) = &settings.legacy_dir {
                options = options.legacy_dir(directory);
            }
            let store = Rc::new(options.open(&settings.location)?);
            open.push((settings, Rc::downgrade(&store)));
            Ok(Self(store))
        })
    }
}
