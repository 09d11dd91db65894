//! What turntree is measured against.

use std::path::Path;

use redb::{ConcurrencyMode, Database, TableDefinition};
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

/// The least that an append could ask of redb: a row in each of three tables, shared between processes.
pub struct BareRedb(Database, u64);

impl BareRedb {
    pub fn open(path: &Path) -> Self {
        Self(redb::Builder::new().set_concurrency_mode(ConcurrencyMode::MultiWriter).create(path).unwrap(), 0)
    }

    pub fn append(&mut self, exchange: &NewExchange) {
        self.1 += 1;
        let transaction = self.0.begin_write().unwrap();
        let rows = [
            ("heads", 0, &[0; 100][..]),
            ("links", self.1, &[0; 60]),
            ("bodies", self.1, exchange.turns.as_ref().unwrap().as_str().as_bytes()),
        ];
        for (table, key, value) in rows {
            transaction
                .open_table(TableDefinition::<u64, &[u8]>::new(table))
                .unwrap()
                .insert(key, value)
                .unwrap();
        }
        transaction.commit().unwrap();
    }
}
