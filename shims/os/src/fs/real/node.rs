//! Real files, for the host `test` and in shared folders.
//!
//! Programs get simulated descriptors for them too. So a crash closes them, locks work between
//! hosts, and their times and events follow the run.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs;
use std::io::IoSlice;
use std::ops::Range;
use std::os::fd::RawFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, PermissionsExt};
use std::path::PathBuf;
use std::rc::Rc;

use libc::{AT_FDCWD, EACCES, ENOENT, c_int, mode_t};
use sim_kernel::{host, outside};

use super::{Examined, KERNELS_OWN, RealTree, is_kept_by};
use crate::errno::{Errno, Result};
use crate::fs::backing::{Backing, by_descriptor, c_path, call, io_call};
use crate::fs::metadata::*;
use crate::fs::node::{Change, Leaf, New, Node, Rename, Vnode};
use crate::fs::refuse_if;
use crate::fs::spelling::{as_path, is_within, join, split};
use crate::memory::Sink;
use crate::with_files;

/// The flags of `open` that the real file is not to have, since they are dealt with here.
const SIMULATED_FLAGS: c_int = libc::O_APPEND | libc::O_DIRECT | libc::O_TRUNC | libc::O_SYNC;

struct RealNode {
    tree: Rc<RealTree>,
    /// By which it was found.
    path: Vec<u8>,
    /// Where it actually is, if it stands in for something made up.
    elsewhere: Option<PathBuf>,
    found: Examined,
    file: RefCell<Option<Rc<Backing>>>,
    users: Cell<u32>,
}

impl RealTree {
    pub fn node(self: &Rc<Self>, path: Vec<u8>, elsewhere: Option<PathBuf>) -> Result<Node> {
        let found =
            elsewhere.as_ref().map_or_else(|| self.examine(&path), |it| self.examine_actual(it))?;
        let (file, users) = Default::default();
        Ok(Node::new(RealNode { tree: self.clone(), path, elsewhere, found, file, users }))
    }
}

impl RealNode {
    fn file(&self) -> Result<Rc<Backing>> {
        self.file.borrow().clone().ok_or(Errno::BADF)
    }

    fn opened(&self, path: Vec<u8>, found: Examined, file: Backing) -> Node {
        let (tree, elsewhere) = (self.tree.clone(), self.elsewhere.clone());
        let (file, users) = (RefCell::new(Some(Rc::new(file))), Cell::new(1));
        Node::new(Self { tree, path, elsewhere, found, file, users })
    }

    /// A path by which the real kernel finds it, if it follows the last name.
    fn way(&self) -> PathBuf {
        match self.file() {
            Ok(file) => by_descriptor(file.fd()),
            Err(_) => self.elsewhere.clone().unwrap_or_else(|| self.tree.locate(&self.path)),
        }
    }

    /// The shown path of `name` in it. That of a directory that is gone could lead anywhere.
    fn below(&self, name: &[u8]) -> Result<Vec<u8>> {
        let open = self.file().and_then(|file| self.tree.examine_open(&file));
        refuse_if(open.is_ok_and(|found| found.metadata.links == 0), ENOENT)?;
        Ok(join(&self.path(), name))
    }

    fn touch(&self) {
        self.tree.stamps.amend(self.found.key, Attributes::touch);
    }

    /// Prepares to make, change or remove `leaf`, and gives its shown and its actual path.
    fn claim(&self, leaf: &Leaf, is_socket: bool) -> Result<(Vec<u8>, PathBuf)> {
        let path = self.below(&leaf.name)?;
        self.tree.scratch.claim(&path, is_socket)?;
        let mut actual = self.tree.locate(&path).into_os_string().into_vec();
        outside(|| actual.extend(leaf.has_slash.then_some(b'/')));
        Ok((path, OsString::from_vec(actual).into()))
    }

    fn may_change(&self, leaf: Option<&Leaf>) -> Result<()> {
        let path = leaf.map_or_else(|| self.path(), |leaf| join(&self.path(), &leaf.name));
        if is_kept_by(host::current()) {
            let is_the_runs =
                || self.found.is_new || leaf.is_some() && self.tree.scratch.would_divert(&path);
            if !crate::is_linked() && !is_the_runs() {
                sim_kernel::fail(format!(
                    "a child of the test would change the real file {:?}. Start it on a host, \
                     which has files of its own, or have it work in a temporary folder",
                    crate::fs::spelling::as_path(&path)
                ));
                return Err(Errno(libc::EROFS));
            }
            return with_files(|files| files.mounts.guard(&path));
        }
        refuse_if(
            self.elsewhere.is_some() || KERNELS_OWN.iter().any(|it| is_within(&path, it)),
            EACCES,
        )
    }

    fn of(node: &Node) -> Result<&Self> {
        (&**node as &dyn Any).downcast_ref().ok_or(Errno(libc::EXDEV))
    }

    fn examine_child(&self, leaf: &Leaf) -> Option<Examined> {
        self.tree.examine(&join(&self.path(), &leaf.name)).ok()
    }
}

impl Vnode for RealNode {
    fn id(&self) -> FileId {
        self.found.id
    }

    fn file_type(&self) -> mode_t {
        self.found.metadata.file_type
    }

    /// A file that is open may have been moved since.
    fn path(&self) -> Vec<u8> {
        let file = self.file().ok().filter(|_| self.elsewhere.is_none());
        let Some(path) = file.and_then(|file| self.tree.path_of(file.fd()).ok()) else {
            return self.path.clone();
        };
        // The path of a directory that is gone must not lead into the one that took its name.
        match path.strip_suffix(b" (deleted)").filter(|_| !self.found.is_directory()) {
            Some(former) if self.tree.examine(&path).is_err() => former.to_vec(),
            _ => path,
        }
    }

    fn place(&self) -> Option<(FileId, Name)> {
        let path = self.path();
        let (directory, name) = split(&path);
        Some((self.tree.examine(directory).ok().filter(|_| !name.is_empty())?.id, name.into()))
    }

    fn metadata(&self) -> Result<Metadata> {
        let found = match self.file() {
            Ok(file) => self.tree.examine_open(&file),
            Err(_) => self.tree.examine_actual(&self.way()),
        }?;
        Ok(Metadata { inode: self.tree.stamps.number(found.id), ..found.metadata })
    }

    fn attributes(&self) -> Result<Attributes> {
        Ok(self.tree.stamps.shown(self.found.key))
    }

    /// What is really free changes from one moment to the next.
    fn space(&self) -> Result<Space> {
        let pages = (1 << 50) / PAGE_BYTES;
        Ok(Space { total_pages: pages, free_pages: pages })
    }

    fn link_target(&self) -> Result<Vec<u8>> {
        refuse_if(self.file_type() != libc::S_IFLNK, libc::EINVAL)?;
        self.tree.link_target(self.elsewhere.as_ref().unwrap_or(&self.tree.locate(&self.path())))
    }

    fn child(&self, name: &[u8]) -> Result<Option<Node>> {
        let elsewhere = self.elsewhere.as_ref().map(|it| outside(|| it.join(as_path(name))));
        match self.tree.node(self.below(name)?, elsewhere) {
            Err(Errno(ENOENT)) => Ok(None),
            found => found.map(Some),
        }
    }

    fn names(&self) -> Result<Vec<Name>> {
        self.tree.list_at(&self.path(), &self.way())
    }

    fn create(&self, leaf: Option<&Leaf>, new: New<'_>, permissions: mode_t) -> Result<Node> {
        leaf.map_or(Ok(()), |leaf| self.may_change(Some(leaf)))?;
        let is_socket = matches!(new, New::Special(libc::S_IFSOCK));
        let (path, actual) = match leaf {
            Some(leaf) => self.claim(leaf, is_socket)?,
            None => (self.path(), self.way()),
        };
        let made = match new {
            New::File { flags } => {
                let file = Backing::open(&actual, flags & !SIMULATED_FLAGS, permissions)?;
                // Another process may have made it since it was looked for.
                if flags & libc::O_TRUNC != 0 && flags & libc::O_ACCMODE != libc::O_RDONLY {
                    file.with(|file| file.set_len(0))?;
                }
                let found =
                    self.tree.stamps.created(&file.with(fs::File::metadata)?, Some(permissions));
                leaf.inspect(|_| self.touch());
                return Ok(self.opened(path, found, file));
            }
            New::Symlink(target) => {
                io_call(|| std::os::unix::fs::symlink(as_path(target), &actual))
            }
            New::Directory => io_call(|| fs::DirBuilder::new().mode(permissions).create(&actual)),
            New::Special(file_type) => {
                // SAFETY: the path is a C string.
                call(|| unsafe {
                    libc::mknod(c_path(&actual).as_ptr(), file_type | permissions, 0)
                })
                .map(drop)
            }
        };
        made.and_then(|()| self.tree.adopt(&actual, Some(permissions)))?;
        self.touch();
        self.tree.node(path, None)
    }

    fn link(&self, leaf: &Leaf, source: &Node) -> Result<()> {
        let source = Self::of(source)?;
        self.may_change(Some(leaf))?;
        let (_, to) = self.claim(leaf, source.file_type() == libc::S_IFSOCK)?;
        let flags = if source.file().is_ok() { libc::AT_SYMLINK_FOLLOW } else { 0 };
        let [from, to] = [source.way(), to].map(|path| c_path(&path));
        // SAFETY: the paths are C strings.
        call(|| unsafe { libc::linkat(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), flags) })?;
        self.tree.stamps.amend(source.found.key, |_, _| ());
        self.touch();
        Ok(())
    }

    fn remove(&self, leaf: &Leaf, is_directory: bool) -> Result<()> {
        // A test may clear away what it has made itself, as a `TempDir` does.
        if !is_kept_by(host::current()) || !self.examine_child(leaf).is_some_and(|it| it.is_new) {
            self.may_change(Some(leaf))?;
        }
        let (path, actual) = self.claim(leaf, false)?;
        refuse_if(is_directory && self.tree.scratch.holds_any_in(&path), libc::ENOTEMPTY)?;
        io_call(|| if is_directory { fs::remove_dir(&actual) } else { fs::remove_file(&actual) })?;
        self.tree.scratch.release(&path);
        self.touch();
        Ok(())
    }

    fn rename(&self, from: &Leaf, target: &Node, to: &Leaf, how: Rename) -> Result<()> {
        let target = Self::of(target)?;
        self.may_change(Some(from))?;
        target.may_change(Some(to))?;
        let moved = self.examine_child(from);
        let is_socket = moved.is_some_and(|it| it.metadata.file_type == libc::S_IFSOCK);
        let ((old, from), (new, to)) = (self.claim(from, false)?, target.claim(to, is_socket)?);
        let flags = match how {
            Rename::Replace => 0,
            Rename::NoReplace => libc::RENAME_NOREPLACE,
            Rename::Exchange => libc::RENAME_EXCHANGE,
        };
        let [from, to] = [from, to].map(|path| c_path(&path));
        // SAFETY: the paths are C strings.
        call(|| unsafe { libc::renameat2(AT_FDCWD, from.as_ptr(), AT_FDCWD, to.as_ptr(), flags) })?;
        moved.inspect(|moved| self.tree.stamps.amend(moved.key, |_, _| ()));
        self.touch();
        target.touch();
        self.tree.scratch.moved(&old, &new)
    }

    fn change(&self, change: &Change) -> Result<()> {
        self.may_change(None)?;
        let (actual, file) = (self.way(), self.file());
        let path = c_path(&actual);
        let flags = if file.is_ok() { 0 } else { libc::AT_SYMLINK_NOFOLLOW };
        let done = match *change {
            Change::Permissions(mode) => {
                io_call(|| fs::set_permissions(&actual, fs::Permissions::from_mode(mode)))
                    .map(|()| 0)
            }
            Change::Owner(user, group) => {
                let [user, group] = [user, group].map(|id| id.unwrap_or(u32::MAX));
                // SAFETY: the path is a C string.
                call(|| unsafe { libc::fchownat(AT_FDCWD, path.as_ptr(), user, group, flags) })
            }
            Change::Times(times) => {
                let times = times.map(to_timespec);
                // SAFETY: the path is a C string, and there are two times.
                call(|| unsafe { libc::utimensat(AT_FDCWD, path.as_ptr(), times.as_ptr(), flags) })
            }
            Change::Size(size) => {
                match file.and_then(|file| file.with(|file| file.set_len(size))) {
                    Err(Errno::BADF | Errno::INVAL) => {
                        // SAFETY: the path is a C string.
                        call(|| unsafe { libc::truncate(path.as_ptr(), size as i64) })
                    }
                    done => done.map(|()| 0),
                }
            }
            Change::Allocation(ref bytes, how) => {
                let mode = match (how.clear, how.reserve) {
                    (true, true) => libc::FALLOC_FL_ZERO_RANGE,
                    (true, false) => libc::FALLOC_FL_PUNCH_HOLE,
                    (false, _) => 0,
                } | if how.extend { 0 } else { libc::FALLOC_FL_KEEP_SIZE };
                let (fd, start, length) = (file?.fd(), bytes.start, bytes.end - bytes.start);
                // SAFETY: it takes no pointers.
                call(|| unsafe { libc::fallocate(fd, mode, start as i64, length as i64) })
            }
        };
        done.map(|_| self.tree.stamps.amend(self.found.key, |it, now| change.record(it, now)))
    }

    fn open(&self, flags: c_int) -> Result<Node> {
        if flags & (libc::O_ACCMODE | libc::O_TRUNC) != 0 {
            self.may_change(None)?;
        }
        let spent = libc::O_CREAT | if self.file().is_ok() { libc::O_NOFOLLOW } else { 0 };
        let file = Backing::open(&self.way(), flags & !(SIMULATED_FLAGS | spent), 0)?;
        Ok(self.opened(self.path(), self.tree.examine_open(&file)?, file))
    }

    /// Terminals and such, and FIFOs at whose other end a real process may be.
    fn open_elsewhere(&self, flags: c_int) -> Option<Result<RawFd>> {
        let is_outside = match self.file_type() {
            libc::S_IFCHR | libc::S_IFBLK => true,
            file_type => file_type == libc::S_IFIFO && !self.found.is_new,
        };
        let path = (is_outside && crate::is_linked()).then(|| c_path(&self.way()))?;
        // SAFETY: the path is a C string.
        Some(call(|| unsafe { libc::open(path.as_ptr(), flags, 0) }))
    }

    fn retain(&self) {
        self.users.update(|users| users + 1);
    }

    fn release(&self) {
        self.users.update(|users| users - 1);
        if self.users.get() == 0 {
            self.file.take();
        }
    }

    fn read(&self, into: &mut Sink<'_, '_>, mut at: u64) -> Result<usize> {
        let (file, mut outcome) = (self.file()?, Ok(0));
        let count = into.fill_with(|piece| {
            outcome = file.with(|file| file.read_at(piece, at));
            at += outcome.unwrap_or(0) as u64;
            outcome.unwrap_or(0)
        });
        if count > 0 { Ok(count) } else { outcome }
    }

    fn write(&self, buffers: &[IoSlice<'_>], at: Option<u64>) -> Result<Range<u64>> {
        let (file, parts) = (self.file()?, buffers.len() as c_int);
        // SAFETY: the call takes no pointers.
        let set = |flags: c_int| call(|| unsafe { libc::fcntl(file.fd(), libc::F_SETFL, flags) });
        // Linux then appends whatever the offset. `pwritev2` would do, but qemu lacks it.
        let appending = at.is_none().then(|| set(libc::O_APPEND)).transpose()?;
        let _restore = appending.map(|_| scopeguard::guard(0, |flags| _ = set(flags)));
        // SAFETY: an `IoSlice` is an `iovec`.
        let count = call(|| unsafe {
            libc::pwritev(file.fd(), buffers.as_ptr().cast(), parts, at.unwrap_or(0) as i64)
        })?;
        self.touch();
        let end =
            at.map_or_else(|| self.metadata().map(|it| it.size), |at| Ok(at + count as u64))?;
        Ok(end.saturating_sub(count as u64)..end)
    }

    fn find(&self, offset: u64, whence: c_int) -> Result<u64> {
        let fd = self.file()?.fd();
        // SAFETY: it takes no pointers.
        call(|| unsafe { libc::lseek(fd, offset as i64, whence) }).map(|at| at as u64)
    }

    fn sync(&self, _: Range<u64>) -> Result<()> {
        self.file()?.with(fs::File::sync_all)
    }

    fn actual(&self) -> Option<PathBuf> {
        Some(self.way())
    }

    fn real_fd(&self) -> Option<RawFd> {
        self.file().ok().map(|file| file.fd())
    }

    fn backing(&self) -> Result<Rc<Backing>> {
        self.file()
    }
}

fn to_timespec(time: NewTime) -> libc::timespec {
    match time {
        NewTime::Keep => libc::timespec { tv_sec: 0, tv_nsec: libc::UTIME_OMIT },
        NewTime::Now => libc::timespec { tv_sec: 0, tv_nsec: libc::UTIME_NOW },
        NewTime::At(at) => libc::timespec { tv_sec: at.seconds, tv_nsec: at.nanos.into() },
    }
}
