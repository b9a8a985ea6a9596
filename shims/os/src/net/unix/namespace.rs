//! The names of Unix sockets, private to each host.
//!
//! A path is an entry in the host's file system, and is known here by its file.

use std::collections::BTreeMap;

use sim_kernel::HostId;

use super::UnixId;
use crate::fd::{Errno, Result};
use crate::fs::FileId;
use crate::net::address::UnixName;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    File(Option<FileId>),
    Abstract(Vec<u8>),
}

#[derive(Default)]
pub struct Namespace {
    sockets: BTreeMap<(HostId, Key), UnixId>,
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

    /// The socket that has `name`.
    pub fn find(&self, host: HostId, name: &UnixName) -> Result<UnixId> {
        let errno = if *name == UnixName::Unnamed { libc::EINVAL } else { libc::ECONNREFUSED };
        self.sockets.get(&key(host, name)).copied().ok_or(Errno(errno))
    }

    /// A file stays, and leads to no socket any more.
    pub fn closed(&mut self, host: HostId, name: &UnixName, socket: UnixId) {
        if self.find(host, name) == Ok(socket) {
            self.sockets.remove(&key(host, name));
        }
    }
}

fn key(host: HostId, name: &UnixName) -> (HostId, Key) {
    match name {
        UnixName::Unnamed => (host, Key::File(None)),
        UnixName::Path(_, file) => (host, Key::File(file.get())),
        UnixName::Abstract(name) => (host, Key::Abstract(name.clone())),
    }
}
