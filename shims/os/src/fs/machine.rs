//! The few real files through which the machine would leak into a run.

use std::io::IoSlice;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::c_int;

use crate::fd::{self, Description, Errno, Result, Status};
use crate::memory::Sink;

/// Opens `path` if the simulation stands in for it.
pub fn open_machine_file(path: &[u8], flags: c_int) -> Option<Result<RawFd>> {
    match path {
        b"/dev/urandom" | b"/dev/random" => Some(Ok(fd::open(Rc::new(RandomDevice), flags))),
        // A container's CPU quota would cap `available_parallelism`.
        b"/proc/self/cgroup" => Some(Err(Errno(libc::ENOENT))),
        _ => None,
    }
}

struct RandomDevice;

impl Description for RandomDevice {
    fn file_type(&self) -> libc::mode_t {
        libc::S_IFCHR
    }

    fn read(&self, into: &mut Sink<'_, '_>, _: Status) -> Result<usize> {
        Ok(crate::entropy::pour(into))
    }

    fn write(&self, buffers: &[IoSlice<'_>], _: Status) -> Result<usize> {
        Ok(buffers.iter().map(|buffer| buffer.len()).sum())
    }
}
