//! From one store into another.

use super::pipeline::Parcel;
use super::{Subject, Transfer, TransferOptions};
use crate::store::read::inventory::{self, PartitionList};
use crate::store::write::batch::Prepared;
use crate::tables::tombstones::Deletions;
use crate::{Error, Result, Selection, Store};

impl Store {
    /// Merges conversations into another store, by the rules of an import. From a damaged store, it takes
    /// all that can be read.
    ///
    /// A copy of the whole store also takes along what was deleted, so that it stays deleted there. It never
    /// removes a conversation from the target.
    ///
    /// A target with a key encrypts the copy. A plain target is refused if this store is encrypted.
    pub fn copy(&self, target: &Self, options: &TransferOptions<'_>) -> Result<Transfer> {
        if self.is_encrypted() && !target.is_encrypted() {
            return Err(Error::operation(
                "the store is encrypted and the target is not; give the target a key, or ask to decrypt",
            ));
        }
        self.copy_decrypting(target, options)
    }

    /// As [`copy`](Self::copy), even from an encrypted store into a plain one.
    pub fn copy_decrypting(&self, target: &Self, options: &TransferOptions<'_>) -> Result<Transfer> {
        let (lists, tally) = self.survey(&options.selection)?;
        let parcel = |(list, id): (&PartitionList, &str)| {
            let prepare = |(rows, original)| Prepared::of_rows(list.partition.clone(), rows, original);
            let prepared = self.load_rows(list, id).and_then(|found| found.map(prepare).transpose());
            Parcel { subject: Subject::stored(&list.partition, id), repairs: Vec::new(), prepared }
        };
        let all = inventory::conversations(&lists);
        let total = Some(all.len() as u64);
        let mut tally = target.receive((all.into_iter(), total), parcel, options, tally)?;
        if options.selection == Selection::default() {
            match self.reading(Deletions::of_store) {
                Err(error @ Error::Corrupt { .. }) => tally.fail(&Subject::default(), &error),
                deletions => {
                    for batch in deletions?.chunks(256) {
                        target.writing(|tx| batch.iter().try_for_each(|deletions| deletions.adopt(tx)))?;
                    }
                }
            }
        }
        Ok(tally)
    }
}
