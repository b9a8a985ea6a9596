//! Anonymous pipes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io::IoSlice;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::c_int;

use super::announce;
use crate::fd::{self, Closing, Description, Errno, Readiness, Ready, Result, Status};
use crate::memory::Sink;

const PAGE_BYTES: usize = 4096;
const DEFAULT_CAPACITY: usize = 16 * PAGE_BYTES;
/// The default of `fs.pipe-max-size`.
const MAX_CAPACITY: usize = 1 << 20;

/// `pipe2`: the descriptors of the reading and of the writing end.
pub fn pipe(flags: c_int) -> [RawFd; 2] {
    let pipe = Rc::new(Pipe {
        bytes: RefCell::default(),
        capacity: Cell::new(DEFAULT_CAPACITY),
        has_reader: Cell::new(true),
        has_writer: Cell::new(true),
        reading: Rc::default(),
        writing: Readiness::new(Ready::OUT).into(),
    });
    [(Side::Reading, libc::O_RDONLY), (Side::Writing, libc::O_WRONLY)]
        .map(|(side, mode)| fd::open(Rc::new(PipeEnd { pipe: pipe.clone(), side }), flags | mode))
}

struct Pipe {
    bytes: RefCell<VecDeque<u8>>,
    capacity: Cell<usize>,
    has_reader: Cell<bool>,
    has_writer: Cell<bool>,
    reading: Rc<Readiness>,
    writing: Rc<Readiness>,
}

impl Pipe {
    fn len(&self) -> usize {
        self.bytes.borrow().len()
    }

    fn room(&self) -> usize {
        self.capacity.get() - self.len()
    }

    fn changed(&self, renewed: Ready) {
        if self.has_reader.get() {
            let level = Ready::IN.when(self.len() > 0) | Ready::HUP.when(!self.has_writer.get());
            announce(&self.reading, level, renewed);
        }
        if self.has_writer.get() {
            let has_room = self.room() >= libc::PIPE_BUF;
            let level = Ready::OUT.when(has_room) | Ready::ERR.when(!self.has_reader.get());
            announce(&self.writing, level, renewed);
        }
    }

    fn take(&self, into: &mut Sink<'_, '_>) -> Result<usize> {
        if into.room() > 0 && self.len() == 0 && self.has_writer.get() {
            return Err(Errno::AGAIN);
        }
        let mut bytes = self.bytes.borrow_mut();
        let taken = into.put(bytes.as_slices().0) + into.put(bytes.as_slices().1);
        bytes.drain(..taken);
        drop(bytes);
        self.changed(Ready::NONE);
        Ok(taken)
    }

    /// Appends what fits of `buffers`, after their first `skip` bytes.
    fn put(&self, buffers: &[IoSlice<'_>], skip: usize, total: usize) -> Result<usize> {
        if !self.has_reader.get() {
            return Err(Errno(libc::EPIPE));
        }
        let count = self.room().min(total - skip);
        let indivisible = total <= libc::PIPE_BUF;
        if count == 0 || (indivisible && count < total) {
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
        if capacity < self.len() {
            return Err(Errno(libc::EBUSY));
        }
        self.capacity.set(capacity);
        self.changed(Ready::NONE);
        Ok(())
    }
}

enum Side {
    Reading,
    Writing,
}

/// The description behind either descriptor of a pipe.
pub struct PipeEnd {
    pipe: Rc<Pipe>,
    side: Side,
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
        self.pipe.reading.retry("a read of a pipe", Ready::IN, status.wait(), take)
    }

    fn write(&self, buffers: &[IoSlice<'_>], status: Status) -> Result<usize> {
        let total = buffers.iter().map(|buffer| buffer.len()).sum();
        let mut written = 0;
        while written < total {
            let put = || self.pipe.put(buffers, written, total);
            match self.pipe.writing.retry("a write to a pipe", Ready::OUT, status.wait(), put) {
                Ok(count) => written += count,
                Err(errno) if written == 0 => return Err(errno),
                Err(_) => break,
            }
        }
        Ok(written)
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(match self.side {
            Side::Reading => &self.pipe.reading,
            Side::Writing => &self.pipe.writing,
        })
    }

    fn bytes_to_read(&self) -> Result<usize> {
        Ok(self.pipe.len())
    }

    fn close(&self, _: Closing) {
        match self.side {
            Side::Reading => self.pipe.has_reader.set(false),
            Side::Writing => self.pipe.has_writer.set(false),
        }
        self.pipe.changed(Ready::NONE);
    }
}
