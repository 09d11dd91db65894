//! Tables on a PostgreSQL server, shared by any number of hosts.

mod connection;
mod fault;
mod login;
mod pool;
mod receipt;
mod schema;
mod settings;
#[cfg(test)]
mod tests;
mod tls;
mod transaction;
mod wire;

use std::path::Path;
use std::sync::Arc;

use self::connection::Connection;
use self::fault::{Attempt, Fault, NO_SUCH_DATABASE};
use self::pool::Pool;
use self::settings::Settings;
use self::transaction::Transaction;
use super::fork::{PerProcess, Registry};
use super::{Backend, Compaction, Options, Read, Write};
use crate::{Error, Result};

/// Openers of one URL share a pool, so that a store for each user does not cost a connection each.
static POOLS: Registry<Pool> = Registry::new();

pub(super) struct PostgresStore {
    settings: Settings,
    pool: PerProcess<Pool>,
}

fn settings(location: &Path) -> Result<Settings> {
    let url = location.to_str().filter(|text| text.contains("://")).ok_or_else(super::location::foreign)?;
    Settings::parse(url, |name| std::env::var(name).ok())
}

/// The database's name in messages.
pub(super) fn name(location: &Path) -> Result<String> {
    Ok(settings(location)?.location())
}

impl PostgresStore {
    pub(super) fn open(location: &Path, Options { create, .. }: Options) -> Result<Self> {
        let settings = settings(location)?;
        let store = Self { settings, pool: PerProcess::new() };
        let (pool, settings) = (store.pool()?, &store.settings);
        let prepared = pool.persist(|| {
            let mut connected = false;
            let prepared = pool.once(|connection| {
                connected = true;
                schema::prepare(connection, settings, create)
            });
            // A server that cannot be reached at all is most likely a mistake in the URL, so say so at once.
            prepared.map_err(|fault| match fault {
                Fault::Lost(reason) if !connected => Fault::Unusable(reason),
                _ if fault.is(NO_SUCH_DATABASE) && !create => {
                    Error::StoreNotFound { location: settings.location() }.into()
                }
                _ => fault,
            })
        });
        prepared.map_err(|fault| fault.at(settings))?;
        Ok(store)
    }

    fn pool(&self) -> Result<Arc<Pool>> {
        self.pool
            .get(|| POOLS.share(|pool| pool.settings == self.settings, || Pool::new(self.settings.clone())))
    }

    fn run<T>(&self, work: impl FnMut(&mut Connection) -> Attempt<T>) -> Result<T> {
        self.pool()?.run(work).map_err(|fault| fault.at(&self.settings))
    }
}

impl Backend for PostgresStore {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        self.run(|connection| {
            transaction::begin_read(connection)?;
            let transaction = Transaction::new(connection, &self.settings);
            let result = job(&transaction);
            transaction.end(result, &mut None)
        })
    }

    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        let pool = self.pool()?;
        let written = pool.persist(|| {
            let mut receipt = None;
            let outcome = pool.once(|connection| {
                transaction::begin_write(connection, &self.settings)?;
                let transaction = Transaction::new(connection, &self.settings);
                let result = job(&transaction);
                transaction.end(result, &mut receipt)
            });
            match (&outcome, receipt) {
                (Err(Fault::Lost(_)), Some(receipt)) if receipt.landed(&pool)? => Ok(()),
                _ => outcome,
            }
        });
        written.map_err(|fault| fault.at(&self.settings))
    }

    /// Never erases: the server's log, replicas and backups keep deleted rows for as long as they are set to.
    fn compact(&self) -> Result<Compaction> {
        let bytes_before = self.size()?;
        self.run(|connection| schema::vacuum(connection, &self.settings))?;
        Ok(Compaction { bytes_before, bytes_after: self.size()?, erased: false })
    }

    fn check(&self) -> Result<Vec<String>> {
        self.run(schema::check)
    }

    fn size(&self) -> Result<u64> {
        self.run(schema::size)
    }

    fn close(&self) -> Result<()> {
        self.pool.close();
        Ok(())
    }
}
