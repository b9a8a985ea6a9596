//! The real files that hold the bytes of simulated ones.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use libc::{c_int, mode_t};
use sim_kernel::outside;

use super::metadata::PAGE_BYTES;
use crate::errno::{Errno, Result};

/// How much [`Backing::each_page`] reads at once.
const CHUNK_BYTES: u64 = 64 * PAGE_BYTES;

/// An open real file. The calls that give no result are not the program's, so one that fails ends
/// the run.
pub struct Backing(ManuallyDrop<File>);

impl Backing {
    pub fn open(path: &Path, flags: c_int, mode: mode_t) -> Result<Self> {
        let (path, flags) = (c_path(path), flags | libc::O_CLOEXEC);
        // SAFETY: the path is a C string.
        Self::adopt(|| unsafe { libc::open(path.as_ptr(), flags, mode) })
    }

    /// A file of `size` zeros in memory, which any process can map.
    pub fn in_memory(size: u64) -> Result<Self> {
        // SAFETY: the name is a C string.
        let made =
            Self::adopt(|| unsafe { libc::memfd_create(c"sim".as_ptr(), libc::MFD_CLOEXEC) });
        made.inspect(|backing| backing.resize(size))
    }

    fn adopt(open: impl Fn() -> RawFd) -> Result<Self> {
        // All hosts draw on the descriptors of one real process.
        let mut opened = call(&open);
        if opened == Err(Errno(libc::EMFILE)) {
            // SAFETY: the limit is made of integers.
            opened = call(|| unsafe {
                let mut limit = std::mem::zeroed();
                libc::getrlimit(libc::RLIMIT_NOFILE, &raw mut limit);
                limit.rlim_cur = limit.rlim_max.min(crate::fd::FIRST as u64);
                libc::setrlimit(libc::RLIMIT_NOFILE, &raw const limit);
                open()
            });
        }
        // SAFETY: the descriptor is new.
        Ok(Self(ManuallyDrop::new(unsafe { File::from_raw_fd(opened?) })))
    }

    /// Makes real calls on it, through std.
    pub fn with<T>(&self, call: impl FnOnce(&File) -> io::Result<T>) -> Result<T> {
        io_call(|| call(&self.0))
    }

    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }

    /// Fills `buffer`, with zeros past the end of the file.
    pub fn read(&self, offset: u64, buffer: &mut [u8]) {
        self.must(|file| {
            let mut done = 0;
            while done < buffer.len()
                && let count @ 1.. = file.read_at(&mut buffer[done..], offset + done as u64)?
            {
                done += count;
            }
            buffer[done..].fill(0);
            Ok(())
        });
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) {
        self.must(|file| file.write_all_at(bytes, offset));
    }

    pub fn resize(&self, size: u64) {
        self.must(|file| file.set_len(size));
    }

    pub fn punch(&self, bytes: &Range<u64>) {
        let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
        let (start, length) = (bytes.start as i64, (bytes.end - bytes.start) as i64);
        // SAFETY: it takes no pointers.
        let punched = call(|| unsafe { libc::fallocate(self.fd(), mode, start, length) });
        self.must(|_| Ok(punched.map(drop)?));
    }

    /// Calls `visit` with the number and the bytes of each page in `bytes` that is not a hole.
    pub fn each_page(&self, bytes: Range<u64>, mut visit: impl FnMut(u64, &[u8])) {
        // SAFETY: it takes no pointers.
        let next_data = |from| call(|| unsafe { libc::lseek(self.fd(), from, libc::SEEK_DATA) });
        let (mut offset, mut chunk) = (bytes.start, Vec::new());
        while let Ok(data) = next_data(offset as i64)
            && (data as u64) < bytes.end
        {
            offset = data as u64 / PAGE_BYTES * PAGE_BYTES;
            // A mere look at a hole fills it, so the heap must not show where the holes are.
            sim_kernel::outside(|| chunk.resize((bytes.end - offset).min(CHUNK_BYTES) as usize, 0));
            self.read(offset, &mut chunk);
            for page in chunk.chunks(PAGE_BYTES as usize) {
                visit(offset / PAGE_BYTES, page);
                offset += PAGE_BYTES;
            }
        }
    }

    fn must(&self, call: impl FnOnce(&File) -> io::Result<()>) {
        if let Err(errno) = self.with(call) {
            sim_kernel::fail(format!("the real file behind a simulated one failed: {errno}"));
        }
    }
}

impl Drop for Backing {
    fn drop(&mut self) {
        // SAFETY: the file is not used again.
        outside(|| unsafe { ManuallyDrop::drop(&mut self.0) });
    }
}

/// Makes a real call that answers as C does.
pub(super) fn call<T: PartialOrd + Default>(call: impl FnOnce() -> T) -> Result<T> {
    io_call(|| Some(call()).filter(|it| *it >= T::default()).ok_or_else(io::Error::last_os_error))
}

/// Makes real calls through std.
pub(super) fn io_call<T>(call: impl FnOnce() -> io::Result<T>) -> Result<T> {
    outside(|| call().map_err(|error| Errno(error.raw_os_error().unwrap_or(libc::EINVAL))))
}

/// A path with a NUL in it becomes one that leads nowhere.
pub(super) fn c_path(path: &Path) -> CString {
    outside(|| CString::new(path.as_os_str().as_bytes()).unwrap_or_default())
}

/// Real numbers vary, so such a path stays off the run's heap.
pub(super) fn by_descriptor(fd: RawFd) -> PathBuf {
    outside(|| format!("/proc/self/fd/{fd}").into())
}
