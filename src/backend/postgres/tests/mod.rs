//! Tests against the server that `scripts/with-postgres` starts.

mod login;
mod outages;
mod proxy;
mod settings;
mod tables;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};

use super::connection::Connection;
use super::settings::Settings;
use crate::Result;
use crate::backend::Backend;

crate::backend::contract::contract_tests!(Schema::new().map(|schema| {
    let url = PathBuf::from(&schema.url);
    (schema, url)
}));

/// Tests that restart or reconfigure the server have it to themselves.
static SERVER: RwLock<()> = RwLock::new(());

/// An empty schema, and the URL of a store in it.
struct Schema {
    name: String,
    url: String,
    _turn: Box<dyn std::any::Any>,
}

impl Schema {
    fn new() -> Option<Self> {
        Self::with(Box::new(SERVER.read().unwrap_or_else(PoisonError::into_inner)))
    }

    fn alone() -> Option<Self> {
        Self::with(Box::new(SERVER.write().unwrap_or_else(PoisonError::into_inner)))
    }

    fn with(turn: Box<dyn std::any::Any>) -> Option<Self> {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let Ok(server) = std::env::var("TURNTREE_TEST_POSTGRES") else {
            assert!(
                std::env::var("TURNTREE_NO_SKIP").as_deref() != Ok("1"),
                "run under scripts/with-postgres"
            );
            // Straight to the stream, because the harness hides what a passing test prints.
            writeln!(std::io::stderr(), "SKIPPED: a PostgreSQL test; run it under scripts/with-postgres")
                .unwrap();
            return None;
        };
        let name = format!("backend_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let schema = Self { url: format!("{server}?options=-csearch_path={name}"), name, _turn: turn };
        schema.sql(&format!("CREATE SCHEMA {}", schema.name));
        Some(schema)
    }

    fn settings(&self) -> Settings {
        Settings::parse(&self.url, |_| None).unwrap()
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.settings()).unwrap()
    }

    fn sql(&self, script: &str) {
        self.connect().script(script).unwrap();
    }

    /// Opens the store with more URL parameters, which override earlier ones.
    fn open(&self, parameters: &str) -> Result<Box<dyn Backend>> {
        crate::backend::open(format!("{}&{parameters}", self.url).as_ref(), true)
    }
}

fn server_directory() -> String {
    std::env::var("TURNTREE_TEST_POSTGRES_DIR").unwrap()
}

fn control(action: &str) {
    assert!(
        Command::new(std::env::var("TURNTREE_TEST_POSTGRES_CTL").unwrap())
            .arg(action)
            .status()
            .unwrap()
            .success()
    );
}
