//! What is known about a file, be it simulated or real.

use std::mem::offset_of;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use libc::{gid_t, mode_t, uid_t};
use sim_image::Single;

/// The size of a page in bytes, and the unit in which a disk fills up.
pub const PAGE_BYTES: u64 = 4096;
/// The most that reaches a disk all or nothing, and the alignment that `O_DIRECT` needs.
pub const SECTOR_BYTES: usize = 512;
/// The longest name, in bytes.
pub const MAX_NAME_BYTES: usize = 255;

/// Tells a file from every other in the run, whatever becomes of its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileId(pub u64);

impl FileId {
    pub(super) const REAL: u64 = 1;
    pub(super) const MADE_UP: u64 = 2;
    pub(super) const FIRST_DISK: u64 = 3;

    pub(super) fn new(file_system: u64, number: u64) -> Self {
        Self(file_system << 40 | number)
    }
}

/// One component of a path.
pub(super) type Name = Rc<[u8]>;

/// A moment on a host's wall clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp {
    /// Whole seconds since 1970.
    pub seconds: i64,
    /// Nanoseconds on top.
    pub nanos: u32,
}

impl Timestamp {
    /// The present, on the caller's host.
    pub(super) fn now() -> Self {
        Self::of(crate::clock::wall())
    }

    /// The date of every file that is older than the run. Real dates differ from one checkout to
    /// the next, and can lie in the run's future.
    pub(super) fn before_the_run() -> Self {
        let start = crate::clock::Clock::Wall.at(sim_kernel::Time::ZERO);
        Self::of(start.saturating_sub(Duration::from_secs(3600)))
    }

    fn of(since_1970: Duration) -> Self {
        Self { seconds: since_1970.as_secs() as i64, nanos: since_1970.subsec_nanos() }
    }
}

/// What `utimensat` does to one of the times.
#[derive(Clone, Copy, Debug)]
pub enum NewTime {
    /// Leaves it.
    Keep,
    /// Sets it to the present.
    Now,
    /// Sets it to this.
    At(Timestamp),
}

/// What an inode records besides its data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// The permission bits.
    pub permissions: mode_t,
    /// The owner. Until it is set, the file belongs to whoever asks, on any machine.
    pub user: Option<uid_t>,
    /// The owning group, likewise.
    pub group: Option<gid_t>,
    /// Reads do not move it, as under `noatime`.
    pub accessed: Timestamp,
    /// The last change to the data.
    pub modified: Timestamp,
    /// The last change of any kind.
    pub changed: Timestamp,
    /// When the inode was made.
    pub created: Timestamp,
}

impl Attributes {
    /// Those of something that the caller makes.
    pub(super) fn fresh(permissions: mode_t, now: Timestamp) -> Self {
        let (user, group) = (None, None);
        Self { permissions, user, group, accessed: now, modified: now, changed: now, created: now }
    }

    /// Records a change to the data.
    pub(super) fn touch(&mut self, now: Timestamp) {
        (self.modified, self.changed) = (now, now);
    }

    pub(super) fn set_times(&mut self, [accessed, modified]: [NewTime; 2], now: Timestamp) {
        for (time, new) in [(&mut self.accessed, accessed), (&mut self.modified, modified)] {
            match new {
                NewTime::Keep => {}
                NewTime::Now => *time = now,
                NewTime::At(moment) => *time = moment,
            }
        }
    }
}

/// What `stat` reports.
#[derive(Clone, Copy, Debug, Default)]
pub struct Metadata {
    /// The disk.
    pub device: u64,
    /// The inode's number.
    pub inode: u64,
    /// The `S_IF*` bits.
    pub file_type: mode_t,
    /// The device that it stands for, if it is one.
    pub represents: u64,
    /// The number of hard links.
    pub links: u32,
    /// The length in bytes.
    pub size: u64,
    /// The room taken on the disk, in bytes.
    pub allocated: u64,
    /// Permissions, owner and times.
    pub attributes: Attributes,
}

/// One line of a directory's listing.
#[derive(Clone)]
pub struct DirectoryEntry {
    /// The name.
    pub name: Rc<[u8]>,
    /// The number of its inode.
    pub inode: u64,
    /// The `S_IF*` bits.
    pub file_type: mode_t,
}

impl DirectoryEntry {
    /// A `DT_*` value is the `S_IF*` bits shifted down by this much.
    pub const TYPE_SHIFT: u32 = 12;

    /// As `getdents64` gives it, with the offset at which the listing goes on.
    pub fn record(&self, next_offset: u64) -> Vec<u8> {
        let length = (offset_of!(libc::dirent64, d_name) + self.name.len() + 1).next_multiple_of(8);
        let mut record = [self.inode, next_offset].map(u64::to_ne_bytes).concat();
        record.extend((length as u16).to_ne_bytes());
        record.push((self.file_type >> Self::TYPE_SHIFT) as u8);
        record.extend(&*self.name);
        record.resize(length, 0);
        record
    }
}

/// What `statvfs` reports, in pages.
#[derive(Clone, Copy, Debug, Default)]
pub struct Space {
    /// The capacity.
    pub total_pages: u64,
    /// What is left of it.
    pub free_pages: u64,
}

/// A device number that the real process has not seen before.
///
/// Shared statics outlive a simulated crash, and a run, and libraries such as SQLite keep there the
/// locks they hold, by device and inode. With a new number after each boot that took a lock, none
/// is locked out by another. A seed that has a real process to itself always gets the same numbers.
pub(super) fn new_device_number() -> u64 {
    const FIRST_UNUSED_MAJOR: u32 = 1 << 12;
    static NEXT_MINOR: Single<AtomicU32> = Single::new(AtomicU32::new(0));
    libc::makedev(FIRST_UNUSED_MAJOR, NEXT_MINOR.fetch_add(1, Relaxed))
}
