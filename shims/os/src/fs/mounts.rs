//! Which host has which disks, and what each process remembers about the file system.

use std::cell::RefCell;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;

use libc::mode_t;
use sim_kernel::{End, HostId, host, outside, process};

use super::disk::{Disk, wall_clock};
use super::path::Place;
use crate::{with_fs_context, with_mounts};

const DEFAULT_UMASK: mode_t = 0o022;

/// Why a disk cannot be mounted, or found, at a path.
#[derive(Debug, thiserror::Error)]
pub enum MountError {
    /// The path is empty, or the working directory is gone.
    #[error("{0:?} cannot be a mount point: {1}")]
    Unusable(PathBuf, io::Error),
    /// The path is `/`.
    #[error("a disk cannot be mounted at \"/\"; name the directory that holds the service's data")]
    Root,
    /// The host has a disk at, above or below the path.
    #[error("host {host:?} cannot have a disk at {path:?}: it overlaps the disk at {other:?}")]
    Overlap {
        /// The host's name.
        host: String,
        /// The mount point asked for.
        path: PathBuf,
        /// The one in the way.
        other: PathBuf,
    },
    /// The host has no disk there.
    #[error("host {0:?} has no disk at {1:?}; mount one with `sim::host({0:?}).disk({1:?})`")]
    Missing(String, PathBuf),
}

/// Gives `host` an empty disk at `path`.
pub fn mount(host: HostId, path: &Path) -> Result<(), MountError> {
    let path = canonical(path)?;
    if path.parent().is_none() {
        return Err(MountError::Root);
    }
    let disks = disks_of(host);
    let overlaps = |other: &&Path| other.starts_with(&path) || path.starts_with(other);
    if let Some(other) = disks.iter().map(|disk| disk.mount_point()).find(overlaps) {
        let host = host::name(host);
        return Err(MountError::Overlap { host, other: other.to_owned(), path });
    }
    let number = (host.index() as u64) << 32 | disks.len() as u64;
    let disk = Rc::new(Disk::new(path, number, wall_clock()));
    with_mounts(host, |mounts| mounts.0.replace(disks.iter().cloned().chain([disk]).collect()));
    Ok(())
}

/// The disk that `host` has at `path`.
pub fn mounted(host: HostId, path: &Path) -> Result<Rc<Disk>, MountError> {
    let point = canonical(path)?;
    let found = disks_of(host).iter().find(|disk| disk.mount_point() == point).cloned();
    found.ok_or_else(|| MountError::Missing(host::name(host), path.to_owned()))
}

/// `sync`: makes everything on the caller's disks safe.
pub fn sync_all() {
    for disk in disks_of(host::current()).iter() {
        // `sync` has no way to report a failure.
        let _ = disk.enter().and_then(|()| disk.sync(None));
    }
}

/// Sets the mask of the calling process, and returns the one before.
pub fn set_umask(mask: mode_t) -> mode_t {
    let mut previous = DEFAULT_UMASK;
    change_context(|context| previous = std::mem::replace(&mut context.umask, mask & 0o777));
    previous
}

/// One host's disks.
#[derive(Default)]
pub(crate) struct Mounts(RefCell<Rc<[Rc<Disk>]>>);

/// What a process has changed from the defaults.
#[derive(Clone)]
pub struct Context {
    /// `None` for that of the real process.
    pub(super) working_directory: Option<Place>,
    pub(super) umask: mode_t,
}

impl Default for Context {
    fn default() -> Self {
        Self { working_directory: None, umask: DEFAULT_UMASK }
    }
}

pub(super) fn context() -> Context {
    with_fs_context(|context| context.clone())
}

pub(super) fn change_context(change: impl FnOnce(&mut Context)) {
    if !process::is_dead() {
        with_fs_context(change);
    }
}

/// The disks that are mounted on `host`.
pub fn disks_of(host: HostId) -> Rc<[Rc<Disk>]> {
    with_mounts(host, |mounts| mounts.0.borrow().clone())
}

pub(super) fn all_disks() -> Rc<[Rc<Disk>]> {
    (0..host::count()).flat_map(|index| disks_of(HostId::from_index(index)).to_vec()).collect()
}

impl Mounts {
    pub(crate) fn host_went_down(&self, how: End) {
        self.0.borrow().iter().for_each(|disk| disk.process_ended(how));
    }

    /// Asked for when the run has failed, which is the moment to save the evidence.
    pub(crate) fn notes(&self, host: HostId) -> Vec<String> {
        self.0.borrow().iter().filter_map(|disk| disk.post_mortem(&host::name(host))).collect()
    }
}

/// `path` made absolute, with the symbolic links resolved in as much of it as really exists.
fn canonical(path: &Path) -> Result<PathBuf, MountError> {
    let unusable = |error| MountError::Unusable(path.to_owned(), error);
    outside(|| {
        let mut resolved = PathBuf::new();
        for component in std::path::absolute(path).map_err(unusable)?.components() {
            if component == Component::ParentDir {
                resolved.pop();
            } else {
                resolved.push(component);
                resolved = resolved.canonicalize().unwrap_or(resolved);
            }
        }
        Ok(resolved)
    })
}
