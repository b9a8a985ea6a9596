//! What somebody who reads a directory sees of the changes that are made meanwhile.

use std::collections::BTreeSet;

use super::DirectoryEntry;
use crate::errno::Result;

/// About as many entries as glibc reads at a time.
const BATCH: usize = 1024;

/// A directory as its reader has it. A short one is read at once.
#[derive(Default)]
pub struct Listing {
    entries: Vec<DirectoryEntry>,
    /// The position from which the entries have to be read again. It doubles, to keep that cheap.
    stale_from: usize,
}

impl Listing {
    /// The entry at `position`. `list` gives all that there are now.
    pub fn at(
        &mut self,
        position: usize,
        list: impl FnOnce() -> Result<Vec<DirectoryEntry>>,
    ) -> Result<Option<&DirectoryEntry>> {
        if self.stale_from == 0 {
            (self.entries, self.stale_from) = (list()?, BATCH);
        } else if (self.stale_from..self.entries.len()).contains(&position) {
            let now = list()?;
            let names =
                |it: &[DirectoryEntry]| BTreeSet::from_iter(it.iter().map(|it| it.name.clone()));
            let (unread, read) = (names(&self.entries.split_off(position)), names(&self.entries));
            let ahead = now.into_iter().skip_while(|it| !unread.contains(&it.name));
            self.entries.extend(ahead.filter(|it| !read.contains(&it.name)));
            self.stale_from = 2 * position;
        }
        Ok(self.entries.get(position))
    }
}
