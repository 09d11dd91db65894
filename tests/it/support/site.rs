//! A place for one store, on either backend.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};

use tempfile::TempDir;
use turntree::{OpenOptions, Store};

/// A test that restarts the server has it to itself.
pub static SERVER: RwLock<()> = RwLock::new(());

/// With the key in `TURNTREE_KEY`, which the command reads too. So that variable runs a test on encrypted stores.
pub fn options() -> OpenOptions {
    Store::options().key(std::env::var("TURNTREE_KEY").ok().map(|key| key.parse().unwrap()))
}

pub struct Site {
    pub location: PathBuf,
    directory: TempDir,
}

impl Site {
    pub fn file() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { location: directory.path().join("store.turntree"), directory }
    }

    /// An empty schema on the server that `scripts/with-postgres` starts.
    pub fn postgres() -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let server = std::env::var("TURNTREE_TEST_POSTGRES").ok().filter(|_| cfg!(feature = "postgres"))?;
        let name = format!("site_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let created = Command::new("psql").args([&server, "-qXc", &format!("CREATE SCHEMA {name}")]).status();
        assert!(created.unwrap().success());
        Some(Self {
            location: format!("{server}?connect_timeout=60&options=-csearch_path={name}").into(),
            ..Self::file()
        })
    }

    pub fn open(&self) -> Store {
        options().open(&self.location).unwrap()
    }

    pub fn open_beside(&self, legacy_dir: &Path) -> Store {
        options().legacy_dir(legacy_dir).open(&self.location).unwrap()
    }

    /// A path that goes when the site does.
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn file_size(&self) -> u64 {
        self.location.metadata().unwrap().len()
    }
}

/// Runs a test on a file and on PostgreSQL, and then checks that each store is sound.
pub fn on_both(test: impl Fn(&Site)) {
    let run = |site: Site| {
        test(&site);
        assert_sound(&site.open());
    };
    run(Site::file());
    let _running = SERVER.read().unwrap_or_else(PoisonError::into_inner);
    Site::postgres()
        .map_or_else(|| super::skip("a test's PostgreSQL half; run it under scripts/with-postgres"), run);
}

#[track_caller]
pub fn assert_sound(store: &Store) {
    assert_eq!(store.verify().unwrap().damage, []);
}
