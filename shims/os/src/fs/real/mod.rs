//! The real file system as a run sees it: with a temporary directory of its own, and with nothing
//! that differs from one machine to the next but the files' names and contents.
//!
//! Paths as bytes are *shown* ones: canonical, as programs know them. [`RealTree::locate`] says
//! where such a file *actually* is.

mod node;
mod scratch;
mod stamps;

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::RawFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

use libc::mode_t;
use sim_kernel::{HostId, outside};

use self::scratch::Scratch;
pub(super) use self::stamps::Examined;
use self::stamps::Stamps;
use super::backing::{Backing, by_descriptor, io_call};
use super::metadata::Name;
use super::spelling::{join, lineage, split, without_root};
use crate::errno::Result;

/// What hosts see of the real machine and cannot change.
pub(super) const KERNELS_OWN: [&[u8]; 2] = [b"/proc", b"/sys"];

/// Whether `host` has the real files, and no layer.
pub(super) fn is_kept_by(host: HostId) -> bool {
    host == HostId::TEST || host == HostId::SHARED
}

#[derive(Default)]
pub(super) struct RealTree {
    pub scratch: Scratch,
    pub stamps: Stamps,
}

impl RealTree {
    pub fn locate(&self, shown: &[u8]) -> PathBuf {
        self.scratch.locate(shown)
    }

    /// `lstat`.
    pub fn examine(&self, shown: &[u8]) -> Result<Examined> {
        self.examine_actual(&self.locate(shown))
    }

    /// `fstat`.
    pub fn examine_open(&self, file: &Backing) -> Result<Examined> {
        Ok(self.stamps.describe(&file.with(fs::File::metadata)?))
    }

    /// Records that the run has just made `actual`, with these `permissions` if they are known.
    pub fn adopt(&self, actual: &Path, permissions: Option<mode_t>) -> Result<Examined> {
        Ok(self.stamps.created(&io_call(|| actual.symlink_metadata())?, permissions))
    }

    pub fn link_target(&self, actual: &Path) -> Result<Vec<u8>> {
        let target = io_call(|| actual.read_link())?.into_os_string().into_vec();
        // The links in `/proc` tell where a file actually is.
        Ok(self.scratch.show(&target).to_vec())
    }

    /// What `/proc` says of a real descriptor.
    pub fn path_of(&self, fd: RawFd) -> Result<Vec<u8>> {
        Ok(without_root(&self.link_target(&by_descriptor(fd))?).to_vec())
    }

    pub fn working_directory(&self) -> Result<Vec<u8>> {
        Ok(without_root(io_call(std::env::current_dir)?.as_os_str().as_bytes()).to_vec())
    }

    /// The names in a directory, sorted: the real order differs from one machine to the next.
    pub fn list(&self, shown: &[u8]) -> Result<Vec<Name>> {
        self.list_at(shown, &self.locate(shown))
    }

    /// `path` made absolute, with the symbolic links resolved in as much of it as exists.
    pub fn canonical(&self, path: &Path) -> Vec<u8> {
        let start = path.is_relative().then(super::path::working_directory).and_then(Result::ok);
        let mut resolved = start.map(|node| node.path()).unwrap_or_default();
        for component in path.components() {
            match component {
                Component::ParentDir => resolved.truncate(split(&resolved).0.len()),
                Component::Normal(name) => {
                    resolved = join(&resolved, name.as_bytes());
                    let actual = self.locate(&resolved);
                    if let Ok(found) = io_call(|| actual.canonicalize()) {
                        resolved =
                            without_root(self.scratch.show(found.as_os_str().as_bytes())).to_vec();
                    }
                }
                _ => {}
            }
        }
        resolved
    }

    /// Sees to it that something is at `shown`.
    pub fn make_directories(&self, shown: &[u8]) -> Result<()> {
        for path in lineage(shown).filter(|path| self.examine(path).is_err()) {
            self.scratch.claim(path, false)?;
            let actual = self.locate(path);
            io_call(|| fs::create_dir_all(&actual))?;
            self.adopt(&actual, None)?;
        }
        Ok(())
    }

    fn examine_actual(&self, actual: &Path) -> Result<Examined> {
        Ok(self.stamps.describe(&io_call(|| actual.symlink_metadata())?))
    }

    fn list_at(&self, shown: &[u8], actual: &Path) -> Result<Vec<Name>> {
        let name = |entry: fs::DirEntry| entry.file_name().into_vec();
        let mut names = BTreeSet::new();
        // What others have in a temporary directory comes and goes, and is not the run's to clear.
        if !self.scratch.is_temporary(shown) {
            io_call(|| {
                fs::read_dir(actual)?.try_for_each(|it| it.map(|it| _ = names.insert(name(it))))
            })?;
        }
        let diverted = self.scratch.names_in(shown);
        outside(|| names.extend(diverted));
        Ok(names.iter().map(|name| Name::from(&**name)).collect())
    }
}
