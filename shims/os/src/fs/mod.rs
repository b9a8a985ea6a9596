//! Disks: private file systems in memory that outlive their host's processes, and lose in a power
//! cut what was not synced.
//!
//! [`resolve`] tells whether a path leads onto a [`Disk`] or is the real system's business. On a
//! disk it gives an [`Entry`], a place in a directory, where there may be a [`Node`], which can be
//! opened as a [`File`].
//!
//! A call takes effect at once, as in the page cache, and then blocks for as long as the disk
//! needs. A sync alone takes effect at its end. Nothing is borrowed while a call blocks.

mod contents;
mod device;
mod disk;
mod entry;
mod extents;
mod file;
mod folder;
mod inode;
mod journal;
mod locks;
mod luck;
mod machine;
mod mounts;
mod names;
mod node;
mod page;
mod path;
mod tree;

pub use device::Settings;
pub use disk::{Disk, Space};
pub use entry::Entry;
pub use file::{Allocation, DirectoryEntry, File};
pub use folder::FolderError;
pub use inode::{Attributes, Metadata, Timestamp};
pub use locks::LockKind;
pub use machine::open_machine_file;
pub(crate) use mounts::Mounts;
pub use mounts::{Context, MountError, disks_of, mount, mounted, set_umask, sync_all};
pub use names::{MAX_NAME_BYTES, Rename};
pub use node::{NewTime, Node};
pub use page::PAGE_BYTES;
pub use path::{Follow, Resolved, change_to_real_directory, resolve, working_directory};
