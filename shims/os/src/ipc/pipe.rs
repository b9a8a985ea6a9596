//! Pipes, anonymous or named.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::c_int;

use super::announce;
use crate::fd::{self, Closing, Description, Errno, Readiness, Ready, Result, Status, Wait};
use crate::memory::Sink;

const PAGE_BYTES: usize = 4096;
const DEFAULT_CAPACITY: usize = 16 * PAGE_BYTES;
/// The default of `fs.pipe-max-size`.
const MAX_CAPACITY: usize = 1 << 20;

/// `pipe2`: the descriptors of the reading and of the writing end.
pub fn pipe(flags: c_int) -> [RawFd; 2] {
    let pipe = Rc::<Pipe>::default();
    [libc::O_RDONLY, libc::O_WRONLY].map(|mode| pipe.open(flags | mode))
}

/// The bytes on their way through a pipe or a FIFO.
#[derive(Default)]
pub struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    /// How much has been written to each page that they lie in. The capacity counts whole pages.
    pages: RefCell<VecDeque<usize>>,
    /// How much of the first has been read.
    offset: Cell<usize>,
    capacity: Cell<usize>,
    ends: RefCell<Vec<End>>,
    /// How often it has been opened for reading, and for writing.
    openings: [Cell<u64>; 2],
    /// Has an edge at each opening.
    arrivals: Readiness,
}

#[derive(Clone)]
struct End {
    reads: bool,
    writes: bool,
    /// A reader hears of no hang-up until a writer has come after so many others.
    writers_before: u64,
    readiness: Rc<Readiness>,
}

impl Pipe {
    /// `open`, of a FIFO. It waits for the other end.
    pub fn open_by_name(self: &Rc<Self>, flags: c_int) -> Result<RawFd> {
        let (wait, mode) = (Status::opened_with(flags).wait(), flags & libc::O_ACCMODE);
        let (has_partner, partners) = match mode {
            libc::O_RDONLY => (self.has_writer(), &self.openings[1]),
            _ => (self.has_reader() || mode == libc::O_RDWR, &self.openings[0]),
        };
        if !has_partner && mode == libc::O_WRONLY && wait == Wait::Never {
            return Err(Errno(libc::ENXIO));
        }
        let (before, fd) = (partners.get(), self.open(flags));
        announce(&self.arrivals, Ready::IN, Ready::IN);
        if !has_partner && wait != Wait::Never {
            let has_come = || (partners.get() > before).then_some(()).ok_or(Errno::AGAIN);
            let came = self.arrivals.retry("the other end of a FIFO", Ready::IN, wait, has_come);
            came.inspect_err(|_| _ = fd::close(fd))?;
        }
        Ok(fd)
    }

    /// Whether any end is. If none is, it holds nothing.
    pub fn is_open(&self) -> bool {
        !self.ends.borrow().is_empty()
    }

    fn open(self: &Rc<Self>, flags: c_int) -> RawFd {
        if !self.is_open() {
            self.capacity.set(DEFAULT_CAPACITY);
        }
        let mode = flags & libc::O_ACCMODE;
        let (reads, writes) = (mode != libc::O_WRONLY, mode != libc::O_RDONLY);
        let writers_before = if self.has_writer() { 0 } else { self.openings[1].get() };
        self.openings[0].update(|count| count + u64::from(reads));
        self.openings[1].update(|count| count + u64::from(writes));
        let mut end = End { reads, writes, writers_before, readiness: Rc::default() };
        end.readiness = Readiness::new(self.level(&end) - Ready::HUP - Ready::ERR).into();
        self.ends.borrow_mut().push(end.clone());
        self.changed(Ready::NONE);
        fd::open(Rc::new(PipeEnd { pipe: self.clone(), readiness: end.readiness }), flags)
    }

    fn has_reader(&self) -> bool {
        self.ends.borrow().iter().any(|end| end.reads)
    }

    fn has_writer(&self) -> bool {
        self.ends.borrow().iter().any(|end| end.writes)
    }

    fn len(&self) -> usize {
        self.bytes.borrow().len()
    }

    /// What the pages that are free can take.
    fn room(&self) -> usize {
        self.capacity.get() - self.pages.borrow().len() * PAGE_BYTES
    }

    fn level(&self, end: &End) -> Ready {
        let is_left = !self.has_writer() && self.openings[1].get() > end.writers_before;
        let reading = Ready::IN.when(self.len() > 0) | Ready::HUP.when(is_left);
        let writing = Ready::OUT.when(self.room() > 0) | Ready::ERR.when(!self.has_reader());
        reading.when(end.reads) | writing.when(end.writes)
    }

    fn changed(&self, renewed: Ready) {
        crate::with(|_| {
            self.ends.borrow().iter().for_each(|end| end.readiness.set(self.level(end), renewed));
        });
    }

    fn take(&self, into: &mut Sink<'_, '_>) -> Result<usize> {
        if into.room() > 0 && self.len() == 0 && self.has_writer() {
            return Err(Errno::AGAIN);
        }
        let mut bytes = self.bytes.borrow_mut();
        let taken = into.put(bytes.as_slices().0) + into.put(bytes.as_slices().1);
        bytes.drain(..taken);
        drop(bytes);
        self.offset.update(|offset| offset + taken);
        while let Some(page) =
            self.pages.borrow_mut().pop_front_if(|page| *page <= self.offset.get())
        {
            self.offset.update(|offset| offset - page);
        }
        self.changed(Ready::NONE);
        Ok(taken)
    }

    /// Appends what fits of `buffers`, after their first `skip` bytes.
    fn put(&self, buffers: &[IoSlice<'_>], skip: usize, total: usize) -> Result<usize> {
        if !self.has_reader() {
            return Err(Errno(libc::EPIPE));
        }
        // What a write has beyond whole pages joins the last page, if all of it fits there.
        let (room, mut pages) = (self.room(), self.pages.borrow_mut());
        let odd = if skip == 0 { total % PAGE_BYTES } else { 0 };
        let last = pages.back_mut().filter(|last| **last + odd <= PAGE_BYTES);
        let joined = last.map_or(0, |last| {
            *last += odd;
            odd
        });
        let rest = room.min(total - skip - joined);
        pages.extend((0..rest).step_by(PAGE_BYTES).map(|at| PAGE_BYTES.min(rest - at)));
        drop(pages);
        let count = joined + rest;
        if count == 0 {
            return Err(Errno::AGAIN);
        }
        let bytes = buffers.iter().flat_map(|buffer| buffer.iter());
        self.bytes.borrow_mut().extend(bytes.skip(skip).take(count));
        self.changed(Ready::IN);
        Ok(count)
    }

    fn resize(&self, bytes: usize) -> Result<()> {
        if bytes > MAX_CAPACITY {
            return Err(Errno(libc::EPERM));
        }
        let capacity = bytes.max(PAGE_BYTES).next_power_of_two();
        if capacity < self.capacity.get() - self.room() {
            return Err(Errno(libc::EBUSY));
        }
        self.capacity.set(capacity);
        self.changed(Ready::NONE);
        Ok(())
    }
}

/// The description behind either descriptor of a pipe.
pub struct PipeEnd {
    pipe: Rc<Pipe>,
    readiness: Rc<Readiness>,
}

impl PipeEnd {
    /// How many bytes the pipe holds, after it has been made to hold at least `wanted`.
    pub fn capacity(&self, wanted: Option<usize>) -> Result<usize> {
        wanted.map_or(Ok(()), |bytes| self.pipe.resize(bytes)).map(|()| self.pipe.capacity.get())
    }
}

impl Description for PipeEnd {
    fn file_type(&self) -> libc::mode_t {
        libc::S_IFIFO
    }

    fn read(&self, into: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        let take = || self.pipe.take(into);
        self.readiness.retry_in_turn("a read of a pipe", status.wait(), take)
    }

    fn write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        let total = buffers.iter().map(|buffer| buffer.len()).sum();
        let mut written = 0;
        if total == 0 {
            return Ok(0);
        }
        let outcome =
            self.readiness.transfer("a write to a pipe", Ready::OUT, status.wait(), || {
                written += self.pipe.put(buffers, written, total)?;
                Ok(written == total)
            });
        if written == 0 { outcome.map(|()| 0) } else { Ok(written) }
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }

    fn bytes_to_read(&self) -> Result<usize> {
        Ok(self.pipe.len())
    }

    fn close(&self, _: Closing) {
        self.pipe.ends.borrow_mut().retain(|end| !Rc::ptr_eq(&end.readiness, &self.readiness));
        self.pipe.changed(Ready::NONE);
    }
}
