//! Encryption at rest, around any backend. `docs/encryption.md` has the design.

mod key;
mod label;
mod row_keys;
mod row_values;
#[cfg(test)]
mod tests;
mod transaction;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

pub use self::key::EncryptionKey;
use self::label::Label;
use self::transaction::{Ciphers, Transaction};
use super::{Backend, Compaction, Options, Read, Write, display_location, is_database, open_with};
use crate::{Error, Result};

/// A backend that is only ever used with its own key, or with none if it is plain.
pub(crate) struct Guarded {
    stored: Box<dyn Backend>,
    place: Place,
    mode: Mode,
}

enum Mode {
    Encrypted(Box<Ciphers>),
    Plain {
        /// Whether the store is known to have rows. Until then, an opener with a key may still claim it.
        has_rows: AtomicBool,
    },
}

/// Where a store is.
struct Place {
    /// As errors show it.
    name: String,
    is_file: bool,
}

impl Guarded {
    /// A store without rows becomes encrypted if there is a key, and `options` allow creating one.
    pub(crate) fn open(location: &Path, options: Options, key: Option<&EncryptionKey>) -> Result<Self> {
        let stored = open_with(location, options)?;
        let place = Place { name: display_location(location), is_file: !is_database(location) };
        let mode = match key {
            Some(key) => {
                let label = place.claim(&*stored, key, options.create)?;
                Mode::Encrypted(Box::new(Ciphers::new(key, label)))
            }
            None => {
                let mut has_rows = true;
                unless_damaged(stored.read(&mut |tx| {
                    place.check_plain(tx)?;
                    has_rows = place.is_file || !label::is_blank(tx)?;
                    Ok(())
                }))?;
                Mode::Plain { has_rows: has_rows.into() }
            }
        };
        Ok(Self { stored, place, mode })
    }

    pub(crate) fn key(&self) -> Option<&EncryptionKey> {
        if let Mode::Encrypted(ciphers) = &self.mode { Some(&ciphers.key) } else { None }
    }

    /// The rows as they are stored.
    pub(crate) fn stored(&self) -> &dyn Backend {
        &*self.stored
    }
}

impl Place {
    /// The label of a store that has this key, or none for a blank store.
    fn label_for(&self, tx: &dyn Read, key: &EncryptionKey) -> Result<Option<Label>> {
        match Label::get(tx)? {
            Some(label) if !label.fits(key) => Err(Error::WrongKey { location: self.name.clone() }),
            None if !label::is_blank(tx)? => Err(self.not_encrypted()),
            label => Ok(label),
        }
    }

    /// The store's label, which a blank store is given first.
    fn claim(&self, stored: &dyn Backend, key: &EncryptionKey, may_create: bool) -> Result<Label> {
        let mut label = None;
        stored.read(&mut |tx| self.label_for(tx, key).map(|found| label = found))?;
        if label.is_none() && may_create {
            let new = Label::new(key)?;
            stored.write(&mut |tx| {
                tx.lock(&label::PARTITION)?;
                let found = self.label_for(tx, key)?;
                label = found.or(Some(new));
                if found.is_none() { new.put(tx) } else { Ok(()) }
            })?;
        }
        label.ok_or_else(|| self.not_encrypted())
    }

    fn check_plain(&self, tx: &dyn Read) -> Result<()> {
        Label::get(tx)?.map_or(Ok(()), |_| Err(Error::MissingKey { location: self.name.clone() }))
    }

    fn not_encrypted(&self) -> Error {
        Error::NotEncrypted { location: self.name.clone() }
    }
}

/// A damaged page where a label would be must not keep a plain store from being used and rescued.
fn unless_damaged(result: Result<()>) -> Result<()> {
    if matches!(result, Err(Error::Corrupt { .. })) { Ok(()) } else { result }
}

impl Backend for Guarded {
    fn read(&self, job: &mut dyn FnMut(&dyn Read) -> Result<()>) -> Result<()> {
        let Mode::Encrypted(ciphers) = &self.mode else { return self.stored.read(job) };
        self.stored.read(&mut |tx| Transaction::run(tx, None, ciphers, &self.place, |tx| job(tx)))
    }

    fn write(&self, job: &mut dyn FnMut(&dyn Write) -> Result<()>) -> Result<()> {
        self.stored.write(&mut |tx| match &self.mode {
            Mode::Encrypted(ciphers) => Transaction::run(tx, Some(tx), ciphers, &self.place, |tx| job(tx)),
            Mode::Plain { has_rows } => {
                if !has_rows.load(Ordering::Relaxed) {
                    tx.lock(&label::PARTITION)?;
                    self.place.check_plain(tx)?;
                    has_rows.store(!label::is_blank(tx)?, Ordering::Relaxed);
                } else if self.place.is_file {
                    // An encrypted file can be renamed over it at any time.
                    unless_damaged(self.place.check_plain(tx))?;
                }
                job(tx)
            }
        })
    }

    fn migrate(&self, convert: &mut dyn FnMut(&dyn Read, &dyn Write) -> Result<()>) -> Result<()> {
        // Stores of older formats are all plain.
        if self.key().is_some() { Err(self.place.not_encrypted()) } else { self.stored.migrate(convert) }
    }

    fn is_busy(&self) -> bool {
        self.stored.is_busy()
    }

    fn compact(&self) -> Result<Compaction> {
        self.stored.compact()
    }

    fn check(&self) -> Result<Vec<String>> {
        let (faults, mut of_label) = (self.stored.check()?, Vec::new());
        if let Mode::Encrypted(ciphers) = &self.mode {
            unless_damaged(
                self.stored.read(&mut |tx| ciphers.label.check(tx).map(|found| of_label = found)),
            )?;
        }
        Ok([faults, of_label].concat())
    }

    fn size(&self) -> Result<u64> {
        self.stored.size()
    }

    fn close(&self) -> Result<()> {
        self.stored.close()
    }
}
