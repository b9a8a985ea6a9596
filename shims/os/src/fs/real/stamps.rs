//! What a run is told about real files, in place of what differs between machines and runs.
//!
//! Times follow the virtual clock. They are kept here and not set on the files, where a date in
//! the future would confuse the tools that come across them afterwards.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use libc::mode_t;
use sim_kernel::outside;

use crate::fs::metadata::*;

/// A real file as the run sees it, but for its inode's number.
#[derive(Clone, Copy)]
pub struct Examined {
    pub id: FileId,
    pub metadata: Metadata,
    /// Whether this run made it.
    pub is_new: bool,
    pub(super) key: Key,
}

impl Examined {
    pub fn is_directory(&self) -> bool {
        self.metadata.file_type == libc::S_IFDIR
    }
}

/// The real device, inode and time of birth, since inodes are used again.
pub(super) type Key = (u64, u64, Option<SystemTime>);

fn key_of(real: &fs::Metadata) -> Key {
    (real.dev(), real.ino(), real.created().ok())
}

pub struct Stamps {
    device: u64,
    /// On the real heap, since the keys differ from run to run.
    records: RefCell<BTreeMap<Key, Record>>,
    count: Cell<u64>,
    numbers: RefCell<BTreeMap<FileId, u64>>,
}

#[derive(Clone, Copy)]
struct Record {
    id: FileId,
    is_new: bool,
    shown: Attributes,
    /// Tells of writes that the run did not see, such as those through a real descriptor. Real times
    /// are too coarse to tell the same in every run. `None` after a change that it did see.
    size: Option<u64>,
}

impl Default for Stamps {
    fn default() -> Self {
        let (records, count, numbers) = Default::default();
        Self { device: new_device_number(), records, count, numbers }
    }
}

impl Stamps {
    pub fn describe(&self, real: &fs::Metadata) -> Examined {
        let known = self.records.borrow().get(&key_of(real)).copied();
        let Some(mut record) = known else {
            let shown = Attributes::fresh(usual_permissions(real), Timestamp::before_the_run());
            return self.store(real, self.new_record(shown, false));
        };
        if real.is_file() && record.size.is_some_and(|before| before != real.size()) {
            record.shown.touch(Timestamp::now());
        }
        self.store(real, record)
    }

    /// Records that the run has just made `real`. Its inode may have been another file's.
    pub fn created(&self, real: &fs::Metadata, permissions: Option<mode_t>) -> Examined {
        let permissions = permissions.unwrap_or(usual_permissions(real));
        self.store(real, self.new_record(Attributes::fresh(permissions, Timestamp::now()), true))
    }

    /// Records a change that the run has made, given the present.
    pub(super) fn amend(&self, key: Key, change: impl FnOnce(&mut Attributes, Timestamp)) {
        let now = Timestamp::now();
        if let Some(record) = self.records.borrow_mut().get_mut(&key) {
            (record.shown.changed, record.size) = (now, None);
            change(&mut record.shown, now);
        }
    }

    /// As they were last seen or changed.
    pub(super) fn shown(&self, key: Key) -> Attributes {
        self.records.borrow()[&key].shown
    }

    /// Numbers files in the order in which programs first ask.
    pub fn number(&self, id: FileId) -> u64 {
        let mut numbers = self.numbers.borrow_mut();
        let next = numbers.len() as u64 + 2;
        *numbers.entry(id).or_insert(next)
    }

    fn new_record(&self, shown: Attributes, is_new: bool) -> Record {
        let id = FileId::new(FileId::REAL, self.count.replace(self.count.get() + 1));
        Record { id, is_new, shown, size: None }
    }

    fn store(&self, real: &fs::Metadata, mut record: Record) -> Examined {
        let key = key_of(real);
        record.size = Some(real.size());
        outside(|| self.records.borrow_mut().insert(key, record));
        // Each kind of file system has its own idea of a directory's size and links.
        let (links, size) = match real.nlink() as u32 {
            links if real.is_dir() => (links.min(1), PAGE_BYTES),
            links => (links, real.size()),
        };
        let metadata = Metadata {
            device: self.device,
            inode: 0,
            file_type: real.mode() & libc::S_IFMT,
            represents: real.rdev(),
            links,
            size,
            allocated: if real.is_symlink() { 0 } else { size.next_multiple_of(PAGE_BYTES) },
            attributes: record.shown,
        };
        Examined { id: record.id, metadata, is_new: record.is_new, key }
    }
}

/// The permissions that it would have, had it been made under a `umask` of 022. A directory is
/// open to its owner, so that a host can write there on any machine.
fn usual_permissions(real: &fs::Metadata) -> mode_t {
    let is_masked = real.is_file() || real.is_dir() && real.mode() & libc::S_ISVTX == 0;
    let granted = if real.is_dir() { 0o700 } else { 0 };
    granted | real.mode() & if is_masked { 0o5755 } else { 0o7777 }
}
