//! The names of Unix sockets, private to each host.
//!
//! Binding a path makes no real file, which runs side by side would fight over. The name is kept
//! here, and like a file it stays until it is unlinked.

use std::collections::BTreeMap;
use std::path::Path;

use sim_kernel::{HostId, host};

use super::UnixId;
use crate::fd::{Errno, Result};
use crate::net::address::{Address, UnixName};
use crate::net::visit;

#[derive(Default)]
pub struct Namespace {
    sockets: BTreeMap<(HostId, UnixName), UnixId>,
    automatic_names: u32,
}

impl Namespace {
    /// Returns the name, which is made up if `name` is none.
    pub fn bind(&mut self, host: HostId, name: &UnixName, socket: UnixId) -> Result<UnixName> {
        let name = match name {
            UnixName::Unnamed => {
                self.automatic_names += 1;
                UnixName::Abstract(format!("{:05x}", self.automatic_names).into_bytes())
            }
            name => name.clone(),
        };
        let key = key(host, &name);
        if self.sockets.contains_key(&key) {
            return Err(Errno(libc::EADDRINUSE));
        }
        self.sockets.insert(key, socket);
        Ok(name)
    }

    /// The socket that took `name`, which may have been closed since.
    pub fn find(&self, host: HostId, name: &UnixName) -> Result<UnixId> {
        self.sockets.get(&key(host, name)).copied().ok_or(Errno(match name {
            UnixName::Unnamed => libc::EINVAL,
            UnixName::Path(_) => libc::ENOENT,
            UnixName::Abstract(_) => libc::ECONNREFUSED,
        }))
    }

    /// An abstract name goes with its socket.
    pub fn closed(&mut self, host: HostId, name: &UnixName, socket: UnixId) {
        if matches!(name, UnixName::Abstract(_)) && self.find(host, name) == Ok(socket) {
            self.sockets.remove(&key(host, name));
        }
    }
}

fn key(host: HostId, name: &UnixName) -> (HostId, UnixName) {
    match name {
        UnixName::Path(path) => path_key(host, path),
        name => (host, name.clone()),
    }
}

fn path_key(host: HostId, path: &Path) -> (HostId, UnixName) {
    (host, UnixName::Path(std::path::absolute(path).unwrap_or_else(|_| path.to_owned())))
}

/// Whether a Unix socket of the caller's host was bound to `path`, and has not been unlinked.
pub fn is_socket_file(path: &Path) -> bool {
    visit(|net| {
        let sockets = &net.unix.namespace.sockets;
        !sockets.is_empty() && sockets.contains_key(&path_key(host::current(), path))
    })
}

/// Unlinks the Unix socket at `path` on the caller's host. Returns whether there was one.
pub fn remove_socket_file(path: &Path) -> bool {
    visit(|net| {
        let sockets = &mut net.unix.namespace.sockets;
        !sockets.is_empty() && sockets.remove(&path_key(host::current(), path)).is_some()
    })
}

/// What the file system has at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum File {
    Present,
    Absent,
    /// Its directory does not exist either.
    Homeless,
}

pub fn look_for_file(address: &Address) -> Option<File> {
    let Address::Unix(UnixName::Path(path)) = address else { return None };
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty());
    Some(if path.symlink_metadata().is_ok() {
        File::Present
    } else if directory.is_none_or(Path::is_dir) {
        File::Absent
    } else {
        File::Homeless
    })
}

pub fn check_bind(file: File) -> Result<()> {
    match file {
        File::Present => Err(Errno(libc::EADDRINUSE)),
        File::Absent => Ok(()),
        File::Homeless => Err(Errno(libc::ENOENT)),
    }
}
