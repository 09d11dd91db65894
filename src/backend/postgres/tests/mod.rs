//! Tests against the server that `scripts/with-postgres` starts.

mod access;
mod login;
mod migration;
mod outages;
mod pooler;
mod proxy;
mod settings;
mod tables;
mod waits;

use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;

use super::connection::Connection;
use super::settings::Settings;
use crate::Result;
use crate::backend::{Backend, FORMAT, Options, Table};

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
        let server = provided("TURNTREE_TEST_POSTGRES")?;
        let name = format!("backend_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let schema = Self { url: format!("{server}?options=-csearch_path={name}"), name, _turn: turn };
        schema.sql(&format!("CREATE SCHEMA {}", schema.name));
        Some(schema)
    }

    fn settings(&self) -> Settings {
        Settings::parse(self.url.as_ref(), Options::default().timeout).unwrap()
    }

    fn port(&self) -> u16 {
        self.settings().parameters.get("port").parse().unwrap()
    }

    fn connect(&self) -> Connection {
        Connection::open(&self.settings()).unwrap()
    }

    /// What `psql` prints for a script, or its error.
    fn try_sql(&self, script: &str) -> Result<String, String> {
        let location = self.url.replace("search_path=", "search_path%3D");
        outcome(psql().args([&location, "-c", script]))
    }

    fn sql(&self, script: &str) -> String {
        self.try_sql(script).unwrap()
    }

    /// A new role that may look into the schema. Its password is its name.
    fn role(&self, suffix: &str) -> String {
        let role = format!("{}_{suffix}", self.name);
        self.sql(&format!(
            "CREATE USER {role} PASSWORD '{role}'; GRANT USAGE ON SCHEMA {} TO {role}",
            self.name
        ));
        role
    }

    /// Opens the store with more URL parameters, which override earlier ones.
    fn open(&self, parameters: &str) -> Result<Box<dyn Backend>> {
        self.open_within(parameters, Options::default().timeout)
    }

    fn open_as(&self, role: &str) -> Result<Box<dyn Backend>> {
        self.open(&format!("user={role}&password={role}"))
    }

    fn open_within(&self, parameters: &str, timeout: Duration) -> Result<Box<dyn Backend>> {
        let url = format!("{}&{parameters}", self.url);
        crate::backend::open_with(url.as_ref(), Options { timeout, ..Options::default() })
    }
}

/// A variable that `scripts/with-postgres` sets, or none to skip the test.
fn provided(variable: &str) -> Option<String> {
    let value = std::env::var(variable).ok();
    if value.is_none() {
        assert!(std::env::var("TURNTREE_NO_SKIP").as_deref() != Ok("1"), "{variable} is not set");
        // Straight to the stream, because the harness hides what a passing test prints.
        writeln!(std::io::stderr(), "SKIPPED: a test that needs {variable} from scripts/with-postgres")
            .unwrap();
    }
    value
}

fn table_name(table: Table) -> String {
    super::schema::name(table, FORMAT)
}

fn psql() -> Command {
    let mut command = Command::new(format!("{}/psql", server_directory()));
    command.args(["--no-psqlrc", "--no-password", "--quiet", "--no-align", "--tuples-only"]);
    command
}

fn outcome(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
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
