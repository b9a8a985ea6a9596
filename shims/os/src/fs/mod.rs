//! Files.
//!
//! [`resolve`] walks a path through the caller's mounts, to an [`Entry`]: a place in a directory,
//! where there may be a [`Node`], which can be opened as a [`File`]. These hold the rules that all
//! files share, with locks, mappings and `inotify`. A node is one of three kinds:
//!
//! - `disk`: in memory, and lost in a power cut unless it was synced. Each host's root is such a
//!   disk, its *layer*, through which the real tree shows;
//! - `real`: what the host `test` has, and what a host is given by `share_files`;
//! - `made_up`: what would otherwise tell of the real machine, such as `/proc/self/fd`.
//!
//! A call takes effect at once, as in the page cache, and then blocks for as long as the disk
//! needs. A sync alone takes effect at its end. Nothing is borrowed while a call blocks.

mod backing;
mod devices;
mod disk;
mod entry;
mod file;
mod inotify;
mod listing;
mod locks;
mod made_up;
mod mappings;
mod metadata;
mod mounts;
mod node;
mod open;
mod path;
mod real;
mod spelling;
mod watches;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

pub use disk::{Disk, FolderError, Settings};
pub use entry::Entry;
pub use file::File;
pub use inotify::Inotify;
pub use listing::Listing;
pub use locks::LockKind;
pub(crate) use made_up::LAST_REAL_PID;
pub use made_up::{MadeUp, Supplier, supply};
pub use mappings::{Executable, Mapping, Mappings, executable, library, mapped_at, shared_futex};
pub use metadata::*;
pub(crate) use mounts::Mounts;
pub use mounts::{MountError, disks_of, mount, mounted, share, sync_all};
pub use node::{Allocation, Change, Node, Rename};
pub use open::{memfd, open};
pub use path::{Context, Follow, bind_socket, find_socket, resolve, set_umask, working_directory};
pub(crate) use spelling::is_within;

use crate::errno::{Errno, Result};

/// What all the hosts of a run have in common.
#[derive(Default)]
pub(crate) struct Files {
    real: Rc<real::RealTree>,
    mounts: mounts::Registry,
    locks: Rc<locks::Locks>,
    watches: watches::Watches,
    fifos: RefCell<BTreeMap<FileId, Rc<crate::ipc::Pipe>>>,
    suppliers: RefCell<Vec<Supplier>>,
    cuts: RefCell<disk::Cuts>,
    /// Those of our own address space, which linked processes share.
    pub mappings: Mappings,
}

impl Files {
    pub fn new(supplier: Supplier) -> Self {
        let files = Self::default();
        files.suppliers.borrow_mut().push(supplier);
        files
    }

    pub fn notes(&self) -> Vec<String> {
        let cuts: Vec<_> = self.cuts.borrow().notes().collect();
        [cuts, self.mounts.notes()].concat()
    }
}

impl Drop for Files {
    /// A thread that died blocked holds on to its nodes for ever, and so to the real tree.
    fn drop(&mut self) {
        self.real.scratch.remove();
    }
}

fn refuse_if(condition: bool, code: libc::c_int) -> Result<()> {
    if condition { Err(Errno(code)) } else { Ok(()) }
}
