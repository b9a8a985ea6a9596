//! What a descriptor refers to.

use std::any::Any;
use std::cell::Cell;
use std::io::IoSlice;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use libc::{c_int, pid_t};
use sim_kernel::{End, cpu, process};

use super::{Errno, Readiness, Ready, Result, Wait, WatchKey};
use crate::memory::Sink;

/// One kind of open file: a socket, a pipe, a file on a disk.
///
/// By the time `read` or `write` is called, the world has caught up with the caller, and the
/// caller is alive.
pub trait Description: Any {
    /// The `S_IF*` bits that `fstat` reports.
    fn file_type(&self) -> libc::mode_t {
        0
    }

    /// Reads as `readv` does, blocking unless `status` forbids it.
    fn read(&self, _into: &mut Sink<'_, '_>, _status: Status) -> Result<usize> {
        Err(Errno::INVAL)
    }

    /// Writes as `writev` does, blocking unless `status` forbids it.
    fn write(&self, _buffers: &[IoSlice<'_>], _status: Status) -> Result<usize> {
        Err(Errno::INVAL)
    }

    /// Whether a write only wakes a thread, as a waker does. Like a wake it then works for anybody,
    /// dead or alive, without waiting for the world, and even if the file's owner has died.
    fn writes_are_wakes(&self) -> bool {
        false
    }

    /// `None` for what is always ready and cannot be added to an epoll set: regular files.
    fn readiness(&self) -> Option<&Rc<Readiness>> {
        None
    }

    /// Lowers a level that may no longer hold.
    fn recheck(&self) {}

    /// The answer to `FIONREAD`.
    fn bytes_to_read(&self) -> Result<usize> {
        Err(Errno(libc::ENOTTY))
    }

    /// A real descriptor that does the same, if the real kernel has the file.
    fn real_copy(&self, _status: Status) -> Option<OwnedFd> {
        None
    }

    /// The process `by` has closed one of the descriptors or has ended. It need not be the last.
    fn descriptor_closed(&self, _by: pid_t) {}

    /// The last descriptor is gone. With [`Closing::Ended`] this must not block or use the table.
    fn close(&self, _why: Closing) {}
}

/// Why a description is being closed.
#[derive(Clone, Copy, Debug)]
pub enum Closing {
    /// Its process closed it.
    Asked,
    /// Its process ended.
    Ended(End),
}

bitflags::bitflags! {
    /// The access mode and status flags of an open file, as `F_GETFL` reports them.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Status: c_int {
        /// `O_NONBLOCK`.
        const NONBLOCK = libc::O_NONBLOCK;
        /// `O_APPEND`.
        const APPEND = libc::O_APPEND;
        /// `O_ASYNC`.
        const ASYNC = libc::O_ASYNC;
        /// `O_DSYNC`, which is part of `O_SYNC` too.
        const DSYNC = libc::O_DSYNC;
        const _ = !0;
    }
}

impl Status {
    /// What is left of the `flags` of `open` once the file is open.
    pub fn opened_with(flags: c_int) -> Self {
        use libc::{O_CLOEXEC, O_CREAT, O_EXCL, O_NOCTTY, O_TRUNC};
        Self::from_bits_retain(flags & !(O_CLOEXEC | O_CREAT | O_EXCL | O_NOCTTY | O_TRUNC))
    }

    /// Whether `O_NONBLOCK` is set.
    #[inline(always)]
    pub fn nonblocking(self) -> bool {
        self.contains(Self::NONBLOCK)
    }

    /// Whether `O_APPEND` is set.
    pub fn append(self) -> bool {
        self.contains(Self::APPEND)
    }

    /// How long a call with no timeout of its own may wait.
    pub fn wait(self) -> Wait {
        if self.nonblocking() { Wait::Never } else { Wait::Forever }
    }
}

/// An open file description, shared by a descriptor and its duplicates.
pub struct OpenFile {
    description: Rc<dyn Description>,
    /// The description's, which is needed at every turn.
    readiness: Option<Rc<Readiness>>,
    status: Cell<Status>,
    descriptors: Cell<u32>,
    /// As `F_SETOWN` set it.
    pub(crate) owner: Cell<pid_t>,
}

impl OpenFile {
    /// One that no descriptor refers to yet.
    pub fn new(description: Rc<dyn Description>, status: Status) -> Rc<Self> {
        let readiness = description.readiness().cloned();
        Rc::new(Self {
            description,
            readiness,
            status: status.into(),
            descriptors: 0.into(),
            owner: 0.into(),
        })
    }

    /// The socket, pipe or file.
    #[inline(always)]
    pub fn description(&self) -> &dyn Description {
        &*self.description
    }

    /// See [`Description::readiness`].
    #[inline(always)]
    pub fn readiness(&self) -> Option<&Readiness> {
        self.readiness.as_deref()
    }

    /// The description, if it is a `T`.
    pub fn downcast<T: Description>(&self) -> Option<&T> {
        (self.description() as &dyn Any).downcast_ref()
    }

    /// The access mode and status flags.
    #[inline(always)]
    pub fn status(&self) -> Status {
        self.status.get()
    }

    /// Changes the flags that `F_SETFL` can change, and ignores the rest.
    pub fn set_status(&self, flags: Status) {
        const SETTABLE: c_int =
            libc::O_APPEND | libc::O_ASYNC | libc::O_DIRECT | libc::O_NOATIME | libc::O_NONBLOCK;
        let settable = Status::from_bits_retain(SETTABLE);
        self.status.set((self.status() - settable) | (flags & settable));
    }

    /// Whether every descriptor for it has been closed, by its process or by that process's end.
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        self.descriptors.get() == 0
    }

    /// What `poll` would report now.
    pub fn level(&self) -> Ready {
        self.description.recheck();
        self.readiness().map_or(Ready::IN | Ready::OUT, Readiness::level)
    }

    /// Begins an I/O call: waits for the world to catch up with the caller, and refuses a caller
    /// that has died or a file that has been closed.
    #[inline(always)]
    pub fn enter(&self) -> Result<Status> {
        let status = self.status();
        // Nothing ever answers EAGAIN for a regular file, whatever its flags.
        if status.nonblocking() && self.readiness.is_some() {
            if cpu::try_catch_up().is_err() {
                return Err(Errno::AGAIN);
            }
        } else {
            cpu::catch_up();
            if process::is_dead() {
                return Err(Errno(libc::EIO));
            }
        }
        if self.is_closed() { Err(Errno::BADF) } else { Ok(status) }
    }

    /// `readv`.
    #[inline]
    pub fn read(&self, into: &mut Sink<'_, '_>) -> Result<usize> {
        let status = self.enter()?;
        if status.bits() & libc::O_ACCMODE == libc::O_WRONLY {
            return Err(Errno::BADF);
        }
        self.description.read(into, status)
    }

    /// `writev`.
    #[inline]
    pub fn write(&self, buffers: &[IoSlice<'_>]) -> Result<usize> {
        let status =
            if self.description.writes_are_wakes() { self.status() } else { self.enter()? };
        if status.bits() & libc::O_ACCMODE == libc::O_RDONLY {
            return Err(Errno::BADF);
        }
        self.description.write(buffers, status)
    }

    /// Undoes a [`retain`](Self::retain) that was not for a descriptor. It never blocks.
    pub(crate) fn let_go(&self, how: End) {
        const NO_PROCESS: pid_t = 0;
        self.release(NO_PROCESS, Closing::Ended(how));
    }

    pub(crate) fn retain(&self) {
        self.descriptors.set(self.descriptors.get() + 1);
    }

    pub(super) fn release(&self, by: pid_t, why: Closing) {
        self.descriptors.set(self.descriptors.get() - 1);
        self.description.descriptor_closed(by);
        if self.is_closed() {
            if let Some(readiness) = self.readiness().filter(|_| self.owner.get() != 0) {
                readiness.unwatch(WatchKey::of(self));
            }
            self.description.close(why);
            if let Some(readiness) = self.readiness() {
                readiness.retire();
            }
        }
    }
}

/// Keeps a file open between the message that passed it and the descriptor that it gets.
pub struct Held(Rc<OpenFile>);

impl Held {
    pub(crate) fn new(file: &Rc<OpenFile>) -> Self {
        file.retain();
        Self(file.clone())
    }

    pub(crate) fn file(&self) -> Rc<OpenFile> {
        self.0.clone()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.0.let_go(End::Crash);
    }
}
