//! An open file or directory.

use std::cell::{Cell, RefCell};
use std::io::IoSlice;
use std::ops::Range;
use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::rc::Rc;

use libc::{EBADF, EFBIG, EINVAL, ENXIO, c_int, mode_t, pid_t};

use super::backing::Backing;
use super::listing::Listing;
use super::locks::Claim;
use super::metadata::{DirectoryEntry, SECTOR_BYTES};
use super::node::{Allocation, Change, MAX_FILE_BYTES, Node};
use super::{path, refuse_if};
use crate::errno::{Errno, Result};
use crate::fd::{self, Closing, Description, Status};
use crate::memory::{Sink, Span};
use crate::with_files;

/// An open file or directory. Call [`fd::OpenFile::enter`] before using it.
pub struct File {
    node: Node,
    /// As given to `open`.
    flags: c_int,
    /// In a directory, it counts entries.
    position: Cell<u64>,
    listing: RefCell<Listing>,
    pub(super) failures: KnownFailures,
    /// Tells its locks from those of other openings.
    pub(super) serial: u64,
    /// Made when it is first needed.
    pub(super) claim: RefCell<Option<Rc<Claim>>>,
    /// Whether other real processes may see a lock of it.
    pub(super) has_real_locks: Cell<bool>,
}

impl File {
    /// Gives the caller a descriptor for `node`, which is open.
    pub(super) fn open(node: Node, flags: c_int) -> RawFd {
        let serial = with_files(|files| files.locks.new_serial());
        let (position, listing, claim, has_real_locks) = Default::default();
        let failures = KnownFailures::of(&node);
        let file = Self { node, flags, position, listing, failures, serial, claim, has_real_locks };
        if !file.is_path_only() {
            file.node.announce(libc::IN_OPEN);
        }
        fd::open(Rc::new(file), flags)
    }

    /// What is open.
    pub fn node(&self) -> &Node {
        &self.node
    }

    /// Whether it was opened with `O_PATH`, which allows next to nothing.
    pub fn is_path_only(&self) -> bool {
        self.flags & libc::O_PATH != 0
    }

    /// Whether it was opened for writing.
    pub fn is_writable(&self) -> bool {
        matches!(self.flags & libc::O_ACCMODE, libc::O_WRONLY | libc::O_RDWR)
    }

    /// Whether it was opened for reading.
    pub fn is_readable(&self) -> bool {
        !self.is_path_only()
            && matches!(self.flags & libc::O_ACCMODE, libc::O_RDONLY | libc::O_RDWR)
    }

    /// Refuses a transfer with `O_DIRECT` unless its buffers and its offset are aligned.
    pub fn check_alignment(
        &self,
        spans: &[Span],
        offset: Option<u64>,
        status: Status,
    ) -> Result<()> {
        let is_direct =
            status.bits() & libc::O_DIRECT != 0 && self.node.file_type() == libc::S_IFREG;
        if !is_direct || spans.iter().all(|span| span.length == 0) {
            return Ok(());
        }
        let start = match offset {
            _ if status.append() => self.node.metadata()?.size,
            offset => offset.unwrap_or(self.position.get()),
        };
        let bits =
            spans.iter().fold(start as usize, |bits, span| bits | span.address | span.length);
        refuse_if(!bits.is_multiple_of(SECTOR_BYTES), EINVAL)
    }

    /// `preadv`, or `readv` if there is no `offset`.
    pub fn read_at(&self, into: &mut Sink<'_, '_>, offset: Option<u64>) -> Result<usize> {
        let result = self.submit_read(into, offset);
        self.node.wait();
        result
    }

    /// `pwritev`, or `writev` if there is no `offset`. `O_APPEND` and `O_DSYNC` in `status` count.
    pub fn write_at(
        &self,
        buffers: &[IoSlice<'_>],
        offset: Option<u64>,
        status: Status,
    ) -> Result<usize> {
        let result = self.put(buffers, offset, status);
        match &result {
            Ok(bytes) if self.syncs(status) => {
                self.failures.report(&self.node, self.node.sync(bytes.clone()))?
            }
            _ => self.node.wait(),
        }
        result.map(|bytes| (bytes.end - bytes.start) as usize)
    }

    /// Reads without waiting for the disk. Whoever uses it next waits for this too.
    pub fn submit_read(&self, into: &mut Sink<'_, '_>, offset: Option<u64>) -> Result<usize> {
        refuse_if(!self.is_readable(), EBADF)?;
        refuse_if(self.node.is_directory(), libc::EISDIR)?;
        let start = offset.unwrap_or(self.position.get());
        let count = self.node.read(into, start)?;
        if offset.is_none() {
            self.position.set(start + count as u64);
        }
        if count > 0 {
            self.node.announce(libc::IN_ACCESS);
        }
        Ok(count)
    }

    /// Writes without waiting for the disk. Whoever uses it next waits for this too.
    pub fn submit_write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        let bytes = self.put(buffers, None, status)?;
        if self.syncs(status) {
            self.failures.report(&self.node, self.node.submit_sync(bytes.clone()))?;
        }
        Ok((bytes.end - bytes.start) as usize)
    }

    /// `lseek`.
    pub fn seek(&self, offset: i64, whence: c_int) -> Result<u64> {
        let position = match whence {
            _ if self.node.file_type() == libc::S_IFCHR => 0,
            libc::SEEK_DATA | libc::SEEK_HOLE => {
                self.node.find(offset.try_into().map_err(|_| Errno(ENXIO))?, whence)?
            }
            _ => self.locate(offset, whence)?,
        };
        self.position.set(position);
        Ok(position)
    }

    /// `fsync` and `fdatasync`.
    pub fn sync(&self) -> Result<()> {
        self.failures.report(&self.node, self.node.sync(0..u64::MAX))
    }

    /// `ftruncate`.
    pub fn resize(&self, size: u64) -> Result<()> {
        refuse_if(!self.is_writable(), EINVAL)?;
        self.node.apply(&Change::Size(size))
    }

    /// `fallocate`.
    pub fn allocate(&self, bytes: Range<u64>, how: Allocation) -> Result<()> {
        refuse_if(!self.is_writable(), EBADF)?;
        refuse_if(bytes.end > MAX_FILE_BYTES, EFBIG)?;
        self.node.apply(&Change::Allocation(bytes, how))
    }

    /// All that a directory has now, `.` and `..` among them.
    pub fn entries(&self) -> Result<Vec<DirectoryEntry>> {
        path::list(&self.node)
    }

    /// Offers `take` a directory's entries from the position on, each with the position after it,
    /// until it declines one.
    pub fn list(&self, mut take: impl FnMut(&DirectoryEntry, u64) -> bool) -> Result<()> {
        let mut listing = self.listing.borrow_mut();
        if self.position.get() == 0 {
            *listing = Listing::default();
        }
        while let Some(entry) = listing.at(self.position.get() as usize, || self.entries())?
            && take(entry, self.position.get() + 1)
        {
            self.position.update(|position| position + 1);
        }
        Ok(())
    }

    /// The offset that `offset` and `whence` describe.
    pub(super) fn locate(&self, offset: i64, whence: c_int) -> Result<u64> {
        let base = match whence {
            libc::SEEK_SET => 0,
            libc::SEEK_CUR => self.position.get(),
            libc::SEEK_END => self.node.metadata()?.size,
            _ => return Err(Errno::INVAL),
        };
        base.checked_add_signed(offset).filter(|&at| at <= MAX_FILE_BYTES).ok_or(Errno::INVAL)
    }

    fn syncs(&self, status: Status) -> bool {
        status.contains(Status::DSYNC) && self.node.file_type() == libc::S_IFREG
    }

    /// Writes as much as the caller's `RLIMIT_FSIZE` allows.
    fn write_within_limit(&self, buffers: &[IoSlice<'_>], at: Option<u64>) -> Result<Range<u64>> {
        let limit = crate::largest_file();
        if limit == libc::RLIM_INFINITY || self.node.file_type() != libc::S_IFREG {
            return self.node.write(buffers, at);
        }
        let start = at.map_or_else(|| self.node.metadata().map(|it| it.size), Ok)?;
        if start >= limit {
            return Err(crate::file_too_large());
        }
        let mut room = (limit - start) as usize;
        let fitting = buffers.iter().map(|buffer| {
            let part = &buffer[..buffer.len().min(room)];
            room -= part.len();
            IoSlice::new(part)
        });
        self.node.write(&fitting.collect::<Vec<_>>(), at)
    }

    fn put(
        &self,
        buffers: &[IoSlice<'_>],
        offset: Option<u64>,
        status: Status,
    ) -> Result<Range<u64>> {
        refuse_if(!self.is_writable(), EBADF)?;
        if buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0..0);
        }
        // On Linux, appending overrides even an explicit offset.
        let start = (!status.append()).then(|| offset.unwrap_or(self.position.get()));
        let written = self.write_within_limit(buffers, start)?;
        if offset.is_none() {
            self.position.set(written.end);
        }
        self.node.announce(libc::IN_MODIFY);
        Ok(written)
    }
}

impl Description for File {
    fn file_type(&self) -> mode_t {
        self.node.file_type()
    }

    fn read(&self, into: &mut Sink<'_, '_>, _: Status) -> Result<usize> {
        self.read_at(into, None)
    }

    fn write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        self.write_at(buffers, None, status)
    }

    fn bytes_to_read(&self) -> Result<usize> {
        Ok(self.node.metadata()?.size.saturating_sub(self.position.get()) as usize)
    }

    fn real_copy(&self, status: Status) -> Option<OwnedFd> {
        let is_null = self.node.file_type() == libc::S_IFCHR && self.node.path() == b"/dev/null";
        let null = is_null.then(|| Backing::open("/dev/null".as_ref(), libc::O_RDWR, 0));
        let null = null.and_then(Result::ok);
        let fd = null.as_ref().map(Backing::fd).or(self.node.real_fd())?;
        // SAFETY: they take no pointers, and the node or `null` keeps the descriptor open.
        sim_kernel::outside(|| unsafe {
            libc::lseek(fd, self.position.get() as i64, libc::SEEK_SET);
            libc::fcntl(fd, libc::F_SETFL, (status & Status::APPEND).bits());
            BorrowedFd::borrow_raw(fd).try_clone_to_owned().ok()
        })
    }

    fn descriptor_closed(&self, by: pid_t) {
        if !self.is_path_only() {
            self.release_locks_of(by);
        }
    }

    fn close(&self, _: Closing) {
        self.release_locks();
        if !self.is_path_only() {
            let event =
                if self.is_writable() { libc::IN_CLOSE_WRITE } else { libc::IN_CLOSE_NOWRITE };
            self.node.announce(event);
        }
        self.node.release();
    }
}

/// How many of a node's failed syncs came before an opening, or were reported to it. Each opening
/// hears once of a failure, whoever's sync that was.
#[derive(Clone)]
pub(super) struct KnownFailures(Rc<Cell<u64>>);

impl KnownFailures {
    pub fn of(node: &Node) -> Self {
        Self(Rc::new(node.failed_syncs().into()))
    }

    pub fn report(&self, node: &Node, synced: Result<()>) -> Result<()> {
        let failures = node.failed_syncs();
        synced.and(refuse_if(self.0.replace(failures) != failures, libc::EIO))
    }
}
