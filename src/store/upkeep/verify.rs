//! Checks a whole store.

use std::collections::BTreeSet;

use crate::backend::{Backend, Table};
use crate::store::{OpenOptions, Store};
use crate::tables::{Audit, PartitionKey};
use crate::{Error, Partition, Result};

/// What [`Store::verify`] found.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verification {
    /// How many conversations were checked.
    pub conversations: u64,
    /// Their nodes, on all branches.
    pub nodes: u64,
    /// Values that are stored once per partition.
    pub shared_values: u64,
    /// Empty if the store is sound.
    pub damage: Vec<Damage>,
}

/// One thing that is wrong with a store.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The partition that it is in, if that is known.
    pub partition: Option<Partition>,
    /// The conversation that it is in, if that is known.
    pub id: Option<String>,
    /// What is wrong.
    pub reason: String,
}

impl OpenOptions {
    /// As [`Store::verify_at`], with these options.
    pub fn verify(&self, location: impl AsRef<std::path::Path>) -> Result<Verification> {
        Store::verify_opened(self.clone().create(false).open(location))
    }
}

/// Checking.
impl Store {
    /// As [`verify`](Self::verify), for a store that may be too damaged to open.
    pub fn verify_at(location: impl AsRef<std::path::Path>) -> Result<Verification> {
        Self::options().verify(location)
    }

    pub(crate) fn verify_opened(opened: Result<Self>) -> Result<Verification> {
        match opened {
            Ok(store) => store.verify(),
            Err(error) => {
                let mut found = Verification::default();
                found.note(Err(error)).map(|()| found)
            }
        }
    }

    /// Reads everything, and checks the database's pages, every row's checksum, every tree and digest, the
    /// shared values' counts and the list entries. Damage is the result, not an error. Others may go on
    /// writing, and wait only while the pages are checked.
    pub fn verify(&self) -> Result<Verification> {
        let mut found = Verification::default();
        self.0.backend.check()?.into_iter().try_for_each(|reason| found.note(Err(Error::corrupt(reason))))?;
        let mut homes = BTreeSet::new();
        for table in Table::ALL {
            let mut visit = |key: &[u8], _: &[u8]| {
                crate::wait::check_interrupt()?;
                PartitionKey::from_key(table, key).map(|home| _ = homes.insert(home))
            };
            found.note(self.reading(|tx| tx.scan(table, &[], &mut visit)))?;
        }
        for home in homes {
            crate::wait::check_interrupt()?;
            let audit = self.reading(|tx| Audit::of(tx, home)).map(|audit| found.add(audit));
            found.note(audit)?;
        }
        found.damage.dedup();
        Ok(found)
    }
}

impl Verification {
    fn add(&mut self, audit: Audit) {
        self.conversations += audit.conversations;
        self.nodes += audit.nodes;
        self.shared_values += audit.shared_values;
        let located = |(id, reason)| Damage { partition: audit.name.clone(), id, reason };
        self.damage.extend(audit.faults.into_iter().map(located));
    }

    fn note(&mut self, result: Result<()>) -> Result<()> {
        match result {
            Err(Error::Corrupt { reason }) => self.damage.push(Damage { partition: None, id: None, reason }),
            result => result?,
        }
        Ok(())
    }
}
