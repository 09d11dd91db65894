//! Tables on a PostgreSQL server, shared by any number of hosts.

mod access;
mod connection;
mod fault;
mod libpq;
mod migration;
mod outage;
mod pool;
mod pooler;
mod receipt;
mod schema;
mod settings;
mod system;
#[cfg(test)]
mod tests;
mod transaction;
mod upkeep;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use self::connection::Connection;
use self::fault::{Attempt, NO_SUCH_TABLE};
use self::pool::{Pool, Purpose};
use self::settings::Settings;
use self::transaction::Transaction;
use super::fork::{PerProcess, Registry};
use super::{Backend, Compaction, FORMAT, Options, Read, Write};
use crate::{Error, Result};

/// Openers of one location share a pool, so that a store for each user does not cost a connection each.
static POOLS: Registry<Pool> = Registry::new();

pub(super) struct PostgresStore {
    settings: Settings,
    pool: PerProcess<Pool>,
    /// The latest format seen. Another host may migrate an older one at any time.
    format: AtomicU32,
}

/// The database's name in messages.
pub(super) fn name(location: &Path) -> Result<String> {
    Ok(Settings::parse(location, Options::default().timeout)?.location())
}

impl PostgresStore {
    pub(super) fn open(location: &Path, options: Options) -> Result<Self> {
        let settings = Settings::parse(location, options.timeout)?;
        let store = Self { settings, pool: PerProcess::new(), format: AtomicU32::new(0) };
        let settings = &store.settings;
        match store
            .pool()?
            .run(Purpose::Open, |connection| schema::open(connection, settings, options.create))
        {
            Ok(format) => store.saw(format),
            Err(fault) if fault.is_missing_database() && !options.create => {
                return Err(Error::StoreNotFound { location: settings.location() });
            }
            Err(fault) => return Err(fault.at(settings)),
        };
        Ok(store)
    }

    fn pool(&self) -> Result<Arc<Pool>> {
        self.pool
            .get(|| POOLS.share(|pool| pool.settings == self.settings, || Pool::new(self.settings.clone())))
    }

    fn saw(&self, format: u32) -> u32 {
        self.format.fetch_max(format, Ordering::Relaxed);
        format
    }

    /// The format that the open transaction sees. That costs a round trip only until the store is migrated.
    fn format(&self, connection: &mut Connection) -> Attempt<u32> {
        match self.format.load(Ordering::Relaxed) {
            FORMAT => Ok(FORMAT),
            _ => schema::format(connection).map(|format| self.saw(format)),
        }
    }

    fn ask_format(&self, pool: &Arc<Pool>) -> Attempt<u32> {
        let format =
            pool.run(Purpose::Read, |connection| transaction::briefly(connection, schema::format))?;
        Ok(self.saw(format))
    }

    /// Runs `work` again if a migration took the tables from under it.
    fn across_migration<T>(&self, mut work: impl FnMut(&Arc<Pool>) -> Attempt<T>) -> Result<T> {
        let (pool, before) = (self.pool()?, self.format.load(Ordering::Relaxed));
        let result = work(&pool).or_else(|fault| {
            if fault.is(NO_SUCH_TABLE) && self.ask_format(&pool)? != before {
                work(&pool)
            } else {
                Err(fault)
            }
        });
        result.map_err(|fault| fault.at(&self.settings))
    }

    /// Runs `work`, which gets the store's format, outside any transaction.
    fn look_after<T>(&self, purpose: Purpose, work: fn(&mut Connection, u32) -> Attempt<T>) -> Result<T> {
        self.across_migration(|pool| {
            pool.run(purpose, |connection| {
                let format = transaction::briefly(connection, |connection| self.format(connection))?;
                work(connection, format)
            })
        })
    }

    /// One try at a write. If the commit's answer is lost, its receipt tells whether it landed.
    fn try_write(&self, pool: &Arc<Pool>, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Attempt {
        let mut receipt = None;
        let outcome = pool.once(Purpose::Write, |connection| {
            transaction::begin_write(connection, &self.settings)?;
            let transaction = Transaction::new(connection, &self.settings);
            let result = job(&transaction.tables(FORMAT));
            transaction.end(result, &mut receipt)
        });
        match (&outcome, receipt) {
            (Err(fault), Some(receipt)) if fault.leaves_doubt() && receipt.landed(pool)? => Ok(()),
            _ => outcome,
        }
    }
}

impl Backend for PostgresStore {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        self.across_migration(|pool| {
            pool.run(Purpose::Read, |connection| {
                transaction::begin_read(connection)?;
                let format = self.format(connection)?;
                let transaction = Transaction::new(connection, &self.settings);
                let result = job(&transaction.tables(format));
                transaction.end(result, &mut None)
            })
        })
    }

    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        self.across_migration(|pool| {
            if self.format.load(Ordering::Relaxed) < FORMAT
                && let found @ ..FORMAT = self.ask_format(pool)?
            {
                return Err(Error::OlderFormat { found }.into());
            }
            pool.persist(Purpose::Write, || self.try_write(pool, job))
        })
    }

    fn migrate(&self, convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>) -> Result<()> {
        let migrate = |connection: &mut Connection| migration::migrate(connection, &self.settings, convert);
        self.pool()?.run(Purpose::Write, migrate).map_err(|fault| fault.at(&self.settings))?;
        self.saw(FORMAT);
        Ok(())
    }

    /// Never erases: the server's log, replicas and backups keep deleted rows for as long as they are set to.
    fn compact(&self) -> Result<Compaction> {
        let bytes_before = self.size()?;
        self.look_after(Purpose::Write, upkeep::vacuum)?;
        Ok(Compaction { bytes_before, bytes_after: self.size()?, erased: false })
    }

    fn check(&self) -> Result<Vec<String>> {
        self.look_after(Purpose::Read, upkeep::check)
    }

    fn size(&self) -> Result<u64> {
        self.look_after(Purpose::Read, upkeep::size)
    }

    fn close(&self) -> Result<()> {
        self.pool.close();
        Ok(())
    }
}
