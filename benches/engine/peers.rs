//! What turntree is measured against.

use std::fs::File;
use std::io::{Seek, Write};
use std::path::Path;

use rusqlite::{Connection, TransactionBehavior, params};
use turntree::{Json, NewExchange};

/// A row for each exchange, a recursive query for the path, WAL, and a sync on every commit.
pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(path: &Path) -> Self {
        let connection = Connection::open(path).unwrap();
        connection.busy_timeout(std::time::Duration::from_secs(600)).unwrap();
        let schema = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;
            CREATE TABLE IF NOT EXISTS conversations (
                owner TEXT, id TEXT, leaf INTEGER, updated_at INTEGER, PRIMARY KEY (owner, id)) WITHOUT ROWID;
            CREATE TABLE IF NOT EXISTS exchanges (
                node INTEGER PRIMARY KEY, conversation TEXT, parent INTEGER, turns TEXT, input TEXT, messages TEXT);
            CREATE INDEX IF NOT EXISTS by_conversation ON exchanges (conversation, parent)";
        connection.execute_batch(schema).unwrap();
        Self(connection)
    }

    /// Adds an exchange under the leaf. An abandoned one does not become the leaf.
    pub fn append(&mut self, id: &str, exchange: &NewExchange, abandoned: bool) {
        let transaction = self.0.transaction_with_behavior(TransactionBehavior::Immediate).unwrap();
        let insert = "INSERT INTO exchanges VALUES (NULL, ?1, (SELECT leaf FROM conversations WHERE owner = 'ada' AND id = ?1), ?2, ?3, ?4)";
        let (turns, input) =
            (exchange.turns.as_ref().unwrap().as_str(), exchange.input.as_ref().unwrap().json().as_str());
        let messages = Json::array(&exchange.messages);
        transaction
            .prepare_cached(insert)
            .unwrap()
            .execute(params![id, &turns[1..turns.len() - 1], input, messages.as_str()])
            .unwrap();
        if !abandoned {
            let upsert =
                "INSERT OR REPLACE INTO conversations VALUES ('ada', ?1, last_insert_rowid(), unixepoch())";
            transaction.prepare_cached(upsert).unwrap().execute([id]).unwrap();
        }
        transaction.commit().unwrap();
    }

    /// The same text that `Store::turns` gives.
    pub fn turns(&self, id: &str) -> String {
        let query = "WITH RECURSIVE path (node) AS (
                SELECT leaf FROM conversations WHERE owner = 'ada' AND id = ?1
                UNION ALL SELECT parent FROM exchanges JOIN path USING (node) WHERE parent IS NOT NULL)
            SELECT turns FROM exchanges WHERE node IN path ORDER BY node";
        let mut statement = self.0.prepare_cached(query).unwrap();
        let (mut rows, mut turns) = (statement.query([id]).unwrap(), String::new());
        while let Some(row) = rows.next().unwrap() {
            turns.push(if turns.is_empty() { '[' } else { ',' });
            turns.push_str(row.get_ref_unwrap(0).as_str().unwrap());
        }
        turns + "]"
    }
}

/// The least that a durable append can cost: its text written into blocks that exist, and one `fdatasync`.
pub struct BareSync(File);

impl BareSync {
    const LEN: u64 = 1 << 20;

    pub fn open(path: &Path) -> Self {
        let mut file = File::create(path).unwrap();
        (0..Self::LEN / 4096).for_each(|_| file.write_all(&[0; 4096]).unwrap());
        file.sync_all().and_then(|()| file.rewind()).unwrap();
        Self(file)
    }

    pub fn append(&mut self, exchange: &NewExchange) {
        if self.0.stream_position().unwrap() > Self::LEN - (64 << 10) {
            self.0.rewind().unwrap();
        }
        self.0.write_all(exchange.turns.as_ref().unwrap().as_str().as_bytes()).unwrap();
        self.0.sync_data().unwrap();
    }
}
