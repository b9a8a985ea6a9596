//! An open file or directory on a disk.

use std::cell::Cell;
use std::io::IoSlice;
use std::ops::Range;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{EBADF, EFBIG, EINVAL, ENOSPC, ENXIO, c_int, mode_t};

use super::disk::{Disk, State, wall_clock};
use super::inode::Ino;
use super::locks::{LockKind, Owner};
use super::names::refuse_if;
use super::node::Node;
use super::page::{PAGE_BYTES, covering};
use crate::fd::{self, Closing, Description, Errno, Result, Status, Wait};
use crate::memory::Sink;

const MAX_FILE_BYTES: u64 = i64::MAX as u64;

/// An open file or directory on a disk. Call [`fd::OpenFile::enter`] before using it.
pub struct File {
    node: Node,
    file_type: mode_t,
    /// As given to `open`.
    flags: c_int,
    position: Cell<u64>,
    /// Tells its locks from those of other openings.
    serial: u64,
}

/// What `fallocate` is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct Allocation {
    /// Whether the range is to read as zeros, and be freed unless `reserve` is set.
    pub clear: bool,
    /// Whether room is set aside for it.
    pub reserve: bool,
    /// Whether the file grows to hold it.
    pub extend: bool,
}

/// One line of a directory's listing.
pub struct DirectoryEntry {
    /// The name.
    pub name: Rc<[u8]>,
    /// The number of its inode.
    pub inode: u64,
    /// The `S_IF*` bits.
    pub file_type: mode_t,
    /// The offset at which the listing goes on after it, whatever else comes and goes.
    pub next_offset: u64,
}

impl DirectoryEntry {
    /// A `DT_*` value is the `S_IF*` bits shifted down by this much.
    pub const TYPE_SHIFT: u32 = 12;

    /// As a `struct dirent64` that is no longer than it need be.
    pub fn record(&self) -> Vec<u8> {
        let length = (std::mem::offset_of!(libc::dirent64, d_name) + self.name.len() + 1)
            .next_multiple_of(8);
        let (inode, next) = (self.inode.to_ne_bytes(), self.next_offset.to_ne_bytes());
        let kind = [(self.file_type >> Self::TYPE_SHIFT) as u8];
        let mut record =
            [&inode[..], &next, &(length as u16).to_ne_bytes(), &kind, &self.name].concat();
        record.resize(length, 0);
        record
    }
}

impl File {
    pub(super) fn open(
        disk: &Rc<Disk>,
        state: &mut State,
        ino: Ino,
        flags: c_int,
    ) -> Result<RawFd> {
        let file_type = state.tree.amend(ino, |inode| {
            inode.open_files += 1;
            inode.file_type()
        })?;
        let (node, serial) = (Node { disk: disk.clone(), ino }, disk.locks.new_serial());
        let file = Self { node, file_type, flags, position: Cell::new(0), serial };
        Ok(fd::open(Rc::new(file), flags))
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

    /// `preadv`, or `readv` if there is no `offset`.
    pub fn read_at(&self, into: &mut Sink<'_, '_>, offset: Option<u64>) -> Result<usize> {
        let result = self.submit_read(into, offset);
        self.node.disk.wait_for_transfers();
        result
    }

    /// `pwritev`, or `writev` if there is no `offset`. `O_APPEND` and `O_DSYNC` in `status` count.
    pub fn write_at(
        &self,
        buffers: &[IoSlice<'_>],
        offset: Option<u64>,
        status: Status,
    ) -> Result<usize> {
        let result = self.submit_write(buffers, offset, status);
        if result.is_ok() && status.contains(Status::DSYNC) {
            self.sync()?;
        } else {
            self.node.disk.wait_for_transfers();
        }
        result
    }

    /// Reads without waiting for the disk. Whoever uses it next waits for this too.
    pub fn submit_read(&self, into: &mut Sink<'_, '_>, offset: Option<u64>) -> Result<usize> {
        refuse_if(!self.is_readable(), EBADF)?;
        let start = offset.unwrap_or(self.position.get());
        let state = &mut *self.node.disk.state();
        let result = self.read_from(state, into, start);
        self.conclude(state, result, start, offset.is_none())
    }

    /// Writes without waiting for the disk. Whoever uses it next waits for this too.
    pub fn submit_write(
        &self,
        buffers: &[IoSlice<'_>],
        offset: Option<u64>,
        status: Status,
    ) -> Result<usize> {
        refuse_if(!self.is_writable(), EBADF)?;
        if buffers.iter().all(|buffer| buffer.is_empty()) {
            return Ok(0);
        }
        let state = &mut *self.node.disk.state();
        // On Linux, appending overrides even an explicit offset.
        let start = match offset {
            _ if status.append() => state.tree.contents(self.node.ino)?.size(),
            Some(offset) => offset,
            None => self.position.get(),
        };
        let result = self.write_to(state, buffers, start);
        self.conclude(state, result, start, offset.is_none())
    }

    /// `lseek`.
    pub fn seek(&self, offset: i64, whence: c_int) -> Result<u64> {
        let position = match whence {
            libc::SEEK_DATA | libc::SEEK_HOLE => {
                self.find(offset.try_into().map_err(|_| Errno(ENXIO))?, whence)?
            }
            _ => self.locate(offset, whence)?,
        };
        self.position.set(position);
        Ok(position)
    }

    /// `fsync` and `fdatasync`.
    pub fn sync(&self) -> Result<()> {
        self.node.disk.sync(Some(self.node.ino))
    }

    /// `ftruncate`.
    pub fn resize(&self, size: u64) -> Result<()> {
        refuse_if(!self.is_writable(), EINVAL)?;
        self.node.resize(size)
    }

    /// `fallocate`.
    pub fn allocate(&self, bytes: Range<u64>, how: Allocation) -> Result<()> {
        refuse_if(!self.is_writable(), EBADF)?;
        refuse_if(bytes.end > MAX_FILE_BYTES, EFBIG)?;
        self.node.disk.change(|state, now| {
            let missing = state.tree.contents(self.node.ino)?.allocated().missing(covering(&bytes));
            refuse_if(how.reserve && missing > state.space().free_pages, ENOSPC)?;
            state.tree.edit(self.node.ino, |contents| {
                if how.clear {
                    contents.punch(&bytes, &mut state.losses);
                }
                if how.reserve {
                    contents.reserve(&bytes);
                }
                if how.extend && bytes.end > contents.size() {
                    contents.resize(bytes.end);
                }
            })?;
            state.tree.amend(self.node.ino, |inode| inode.touch(now))
        })
    }

    /// `flock`, where no `kind` unlocks.
    pub fn lock(&self, kind: Option<LockKind>, wait: Wait) -> Result<()> {
        self.node.disk.locks.lock_whole(self.node.ino, self.serial, kind, wait)
    }

    /// The commands of `fcntl` that take a `flock`.
    pub fn lock_bytes(&self, command: c_int, request: &mut libc::flock) -> Result<()> {
        let (per_opening, waits) = match command {
            libc::F_GETLK | libc::F_SETLK => (false, false),
            libc::F_SETLKW => (false, true),
            libc::F_OFD_GETLK | libc::F_OFD_SETLK => (true, false),
            libc::F_OFD_SETLKW => (true, true),
            _ => return Err(Errno::INVAL),
        };
        refuse_if(self.is_path_only(), EBADF)?;
        refuse_if(per_opening && request.l_pid != 0, EINVAL)?;
        let owner = if per_opening { Owner::Opening(self.serial()) } else { Owner::Process };
        if matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
            self.test_range(owner, request)
        } else {
            self.lock_range(owner, request, if waits { Wait::Forever } else { Wait::Never })
        }
    }

    /// What the directory holds, `.` and `..` included, in an order that the seed decides.
    pub fn list(&self) -> Result<Vec<DirectoryEntry>> {
        let (Node { disk, ino }, tree) = (&self.node, &self.node.disk.state().tree);
        let directory = tree.directory(*ino)?;
        if tree.inode(*ino)?.names == 0 {
            return Ok(Vec::new());
        }
        let dots = [(Rc::from(*b"."), *ino), (Rc::from(*b"..") as Rc<[u8]>, directory.parent)];
        let mut listing = Vec::with_capacity(dots.len() + directory.entries.len());
        for (name, ino) in dots.into_iter().chain(directory.entries.clone()) {
            let file_type = tree.inode(ino)?.file_type();
            let next_offset = (disk.rank(&name) >> 2) + 1;
            listing.push(DirectoryEntry { name, inode: ino.0, file_type, next_offset });
        }
        listing.sort_by_key(|entry| entry.next_offset);
        Ok(listing)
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

    pub(super) fn serial(&self) -> u64 {
        self.serial
    }

    /// The next data or hole from `offset` on.
    fn find(&self, offset: u64, whence: c_int) -> Result<u64> {
        let state = self.node.disk.state();
        let contents = state.tree.contents(self.node.ino)?;
        refuse_if(offset >= contents.size(), ENXIO)?;
        let run = contents.allocated().run_from(offset / PAGE_BYTES);
        let data = run.map(|run| run.start * PAGE_BYTES..run.end * PAGE_BYTES);
        if whence == libc::SEEK_DATA {
            let start = data.map(|data| data.start.max(offset));
            start.filter(|&start| start < contents.size()).ok_or(Errno(ENXIO))
        } else {
            let here = data.filter(|data| data.contains(&offset));
            Ok(here.map_or(offset, |data| data.end.min(contents.size())))
        }
    }

    fn read_from(&self, state: &mut State, into: &mut Sink<'_, '_>, at: u64) -> Result<usize> {
        let wanted = into.room() as u64;
        state.fail_read()?;
        state.rot(self.node.ino, at, wanted)?;
        let contents = state.tree.contents(self.node.ino)?;
        let mut next = at;
        Ok(into.fill_with(|piece| {
            let count = contents.read(next, piece);
            next += count as u64;
            count
        }))
    }

    fn write_to(&self, state: &mut State, buffers: &[IoSlice<'_>], at: u64) -> Result<usize> {
        let wanted: u64 = buffers.iter().map(|buffer| buffer.len() as u64).sum();
        refuse_if(at + wanted > MAX_FILE_BYTES, EFBIG)?;
        state.fail_write()?;
        let free_pages = state.space().free_pages;
        let fits =
            state.tree.contents(self.node.ino)?.fitting(at..at + wanted, free_pages) as usize;
        refuse_if(fits == 0, ENOSPC)?;
        state.tree.edit(self.node.ino, |contents| {
            let mut done = 0;
            for buffer in buffers {
                let part = &buffer[..buffer.len().min(fits - done)];
                contents.write(at + done as u64, part, &mut state.losses);
                done += part.len();
            }
        })?;
        state.tree.amend(self.node.ino, |inode| inode.touch(wall_clock()))?;
        Ok(fits)
    }

    /// Accounts for a transfer that began at `start`.
    fn conclude(
        &self,
        state: &mut State,
        result: Result<usize>,
        start: u64,
        advance: bool,
    ) -> Result<usize> {
        state.transfer(result.unwrap_or(0));
        let end = start + result? as u64;
        sim_kernel::fold(self.node.ino.0.rotate_left(48) ^ end);
        if advance {
            self.position.set(end);
        }
        result
    }
}

impl Description for File {
    fn file_type(&self) -> mode_t {
        self.file_type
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

    fn descriptor_closed(&self, _: libc::pid_t) {
        if !self.is_path_only() {
            self.node.disk.locks.release(self.node.ino, Owner::Process);
        }
    }

    fn close(&self, _: Closing) {
        let Node { disk, ino } = &self.node;
        disk.locks.release(*ino, Owner::Opening(self.serial));
        disk.locks.release(*ino, Owner::Whole(self.serial));
        disk.state().tree.close(*ino);
    }
}
