//! The files through which the real machine would leak into a run, and what stands in for them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{ENOENT, c_int, mode_t};

use super::backing::{Backing, by_descriptor, c_path, call};
use super::file::File;
use super::metadata::{Attributes, FileId, Metadata, Name, Timestamp};
use super::node::{Node, Vnode};
use super::spelling::{as_path, is_within, names, with_root};
use super::{path, refuse_if};
use crate::errno::{Errno, Result};
use crate::memory::Sink;
use crate::{current_pid, fd, is_linked, with_descriptors, with_files};

/// Ids above this are the simulation's.
pub(crate) const LAST_REAL_PID: u32 = 1 << 22;

/// What a [`Supplier`] puts at a path. It cannot be changed.
#[derive(Clone)]
pub enum MadeUp {
    /// A file with these bytes.
    File(Vec<u8>),
    /// A directory that lists these names.
    Directory(Vec<Vec<u8>>),
    /// A symbolic link with this target.
    Link(Vec<u8>),
    /// Nothing.
    Missing,
    /// What the real machine has at this path.
    Real(Vec<u8>),
}

/// Is asked, by the calling thread, about each canonical path below `/proc`, `/sys`, `/etc` and
/// `/dev` that is looked up, and about `/proc/.` for what that lists. It must not block.
pub type Supplier = fn(&[u8]) -> Option<MadeUp>;

/// Has `supplier` asked for the rest of the run, before those that came earlier.
pub fn supply(supplier: Supplier) {
    with_files(|files| files.suppliers.borrow_mut().push(supplier));
}

/// What stands in for the canonical `path`, if anything does.
pub(super) fn at(path: &[u8]) -> Option<Result<Node>> {
    let tops: [&[u8]; 4] = [b"/proc", b"/sys", b"/etc", b"/dev"];
    tops.iter().find(|top| is_within(path, top))?;
    let suppliers = with_files(|files| files.suppliers.borrow().clone());
    let of_resolver = || resolver_file(path).map(|text| MadeUp::File(text.into()));
    match suppliers.iter().rev().find_map(|supplier| supplier(path)).or_else(of_resolver) {
        Some(supplied) => Some(node(path, supplied)),
        None => of_process(path),
    }
}

/// The text at `path` on every host, if that is one of the resolver's files.
fn resolver_file(path: &[u8]) -> Option<&'static str> {
    match path {
        b"/etc/resolv.conf" => Some("nameserver 127.0.0.53\noptions edns0\n"),
        b"/etc/hosts" => Some("127.0.0.1 localhost\n::1 localhost\n"),
        _ => None,
    }
}

pub(super) fn directory(path: &[u8]) -> Node {
    Node::new(Fixed { path: path.to_vec(), body: Body::Directory(Vec::new()) })
}

fn node(path: &[u8], what: MadeUp) -> Result<Node> {
    let body = match what {
        MadeUp::File(bytes) => Body::File(bytes.into()),
        MadeUp::Directory(names) => Body::Directory(names.into_iter().map(Name::from).collect()),
        MadeUp::Link(target) => Body::Link(target, None),
        MadeUp::Missing => return Err(Errno(ENOENT)),
        MadeUp::Real(actual) => {
            let real = with_files(|files| files.real.clone());
            return real.node(path.to_vec(), Some(as_path(&actual).to_owned()));
        }
    };
    Ok(Node::new(Fixed { path: path.to_vec(), body }))
}

/// What `/proc` has about simulated processes.
fn of_process(path: &[u8]) -> Option<Result<Node>> {
    let below = path.strip_prefix(b"/proc/")?;
    let names: Vec<_> = names(below).collect();
    let own = current_pid();
    if names == [b"self"] {
        return Some(node(path, MadeUp::Link(own.to_string().into())));
    }
    let pid = number(names[0]).filter(|&pid| pid as u32 > LAST_REAL_PID)?;
    let link = |to: Node| {
        Node::new(Fixed { path: path.to_vec(), body: Body::Link(describe(&to), Some(to)) })
    };
    Some(match names[1..] {
        _ if pid != own && !crate::is_alive_here(pid) => Err(Errno(ENOENT)),
        // A container's CPU quota would cap `available_parallelism`.
        [b"cgroup"] => Err(Errno(ENOENT)),
        [b"fd" | b"cwd", ..] if pid != own => Err(Errno(libc::EACCES)),
        [b"cwd"] => path::working_directory().map(link),
        [b"fd"] => {
            let open = with_descriptors(|table| table.open_in(own, 0..=RawFd::MAX));
            let all = (0..3).filter(|_| is_linked()).chain(open);
            node(path, MadeUp::Directory(all.map(|fd| fd.to_string().into()).collect()))
        }
        [b"fd", name] => match number(name) {
            Some(fd) if is_linked() && !fd::is_simulated(fd) => real_descriptor(path, fd, link),
            fd => fd.and_then(behind).map(link).ok_or(Errno(ENOENT)),
        },
        [] => node(path, MadeUp::Real(b"/proc/self/.".to_vec())),
        _ => node(path, MadeUp::Real([b"/proc/self", &below[names[0].len()..]].concat())),
    })
}

fn number(name: &[u8]) -> Option<c_int> {
    str::from_utf8(name).ok()?.parse().ok().filter(|&number| number >= 0)
}

/// What is open as the simulated `fd`.
fn behind(fd: RawFd) -> Option<Node> {
    let open = fd::get(fd).ok().filter(|open| !open.is_closed())?;
    if let Some(file) = open.downcast::<File>() {
        return Some(file.node().clone());
    }
    let file_type = open.description().file_type();
    let path = match file_type {
        libc::S_IFIFO => format!("pipe:[{fd}]"),
        libc::S_IFSOCK => format!("socket:[{fd}]"),
        _ => format!("anon_inode:[{fd}]"),
    };
    Some(Node::new(Fixed { path: path.into(), body: Body::Descriptor(fd, file_type) }))
}

/// A real file is reached by its path, so that a host changes only its own version.
fn real_descriptor(path: &[u8], fd: RawFd, link: impl Fn(Node) -> Node) -> Result<Node> {
    let real = with_files(|files| files.real.clone());
    let target = real.path_of(fd)?;
    if fd > libc::STDERR_FILENO && real.examine(&target).is_ok() {
        return node(path, MadeUp::Link(with_root(&target).to_vec()));
    }
    Ok(link(Node::new(Fixed { path: target, body: Body::Descriptor(fd, libc::S_IFIFO) })))
}

/// The target of a link in `/proc` to `node`.
fn describe(node: &Node) -> Vec<u8> {
    let is_deleted = node.metadata().is_ok_and(|metadata| metadata.links == 0);
    [with_root(&node.path()), if is_deleted { b" (deleted)" } else { b"" }].concat()
}

#[derive(Clone)]
struct Fixed {
    path: Vec<u8>,
    body: Body,
}

#[derive(Clone)]
enum Body {
    File(Rc<[u8]>),
    Directory(Vec<Name>),
    /// With the node that it leads to, if that is not found by the target.
    Link(Vec<u8>, Option<Node>),
    /// Something open that has no name, with its `S_IF*` bits.
    Descriptor(RawFd, mode_t),
}

impl Vnode for Fixed {
    fn id(&self) -> FileId {
        let mut hasher = DefaultHasher::new();
        self.path.hash(&mut hasher);
        FileId::new(FileId::MADE_UP, hasher.finish() >> 32)
    }

    fn file_type(&self) -> mode_t {
        match self.body {
            Body::File(_) => libc::S_IFREG,
            Body::Directory(_) => libc::S_IFDIR,
            Body::Link(..) => libc::S_IFLNK,
            Body::Descriptor(_, file_type) => file_type,
        }
    }

    fn path(&self) -> Vec<u8> {
        self.path.clone()
    }

    fn metadata(&self) -> Result<Metadata> {
        let (permissions, size) = match &self.body {
            Body::File(bytes) => (0o444, bytes.len()),
            Body::Directory(_) => (0o555, 0),
            Body::Link(target, _) => (0o777, target.len()),
            Body::Descriptor(..) => (0o600, 0),
        };
        let attributes = Attributes::fresh(permissions, Timestamp::before_the_run());
        let (inode, file_type, size) = (self.id().0, self.file_type(), size as u64);
        Ok(Metadata { inode, file_type, links: 1, size, attributes, ..Metadata::default() })
    }

    fn link_target(&self) -> Result<Vec<u8>> {
        if let Body::Link(target, _) = &self.body { Ok(target.clone()) } else { Err(Errno::INVAL) }
    }

    fn jump(&self) -> Option<Node> {
        if let Body::Link(_, node) = &self.body { node.clone() } else { None }
    }

    fn names(&self) -> Result<Vec<Name>> {
        Ok(if let Body::Directory(names) = &self.body { names.clone() } else { Vec::new() })
    }

    fn open(&self, flags: c_int) -> Result<Node> {
        refuse_if(flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0, libc::EACCES)?;
        Ok(Node::new(self.clone()))
    }

    fn open_elsewhere(&self, flags: c_int) -> Option<Result<RawFd>> {
        let Body::Descriptor(fd, _) = self.body else { return None };
        if !is_linked() || fd::is_simulated(fd) {
            return Some(fd::duplicate(fd, 0, flags & libc::O_CLOEXEC != 0));
        }
        let path = c_path(&by_descriptor(fd));
        // SAFETY: the path is a C string.
        Some(call(|| unsafe { libc::open(path.as_ptr(), flags, 0) }))
    }

    fn read(&self, into: &mut Sink<'_, '_>, at: u64) -> Result<usize> {
        let Body::File(bytes) = &self.body else { return Err(Errno::INVAL) };
        Ok(into.put(bytes.get(at as usize..).unwrap_or_default()))
    }

    fn backing(&self) -> Result<Rc<Backing>> {
        let Body::File(bytes) = &self.body else { return Err(Errno(libc::ENODEV)) };
        Backing::in_memory(0).inspect(|backing| backing.write(0, bytes)).map(Rc::new)
    }
}
