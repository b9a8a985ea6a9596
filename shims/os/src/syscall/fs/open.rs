//! Opening files, and listing directories.

use std::os::fd::RawFd;

use libc::{c_int, mode_t};

use super::served;
use crate::errno::Errno;
use crate::fs;
use crate::memory::Ptr;
use crate::syscall::caller::{Caller, Outcome, Word};

pub fn openat(c: Caller<'_>, at: RawFd, path: Word, flags: c_int, mode: mode_t) -> Outcome<RawFd> {
    served()?;
    Ok(fs::open(at, &c.string(path)?, flags, mode)?)
}

pub fn umask(_: Caller<'_>, mask: mode_t) -> Outcome<mode_t> {
    served().map(|()| fs::set_umask(mask))
}

pub fn getdents64(c: Caller<'_>, fd: RawFd, out: Ptr<u8>, room: u32) -> Outcome {
    let records = c.on_file(fd, libc::ENOTDIR, |file, _| {
        let (mut records, mut fits) = (Vec::new(), true);
        file.list(|entry, next_offset| {
            let record = entry.record(next_offset);
            fits = records.len() + record.len() <= room as usize;
            records.extend(record.iter().filter(|_| fits));
            fits
        })?;
        if records.is_empty() && !fits { Err(Errno::INVAL) } else { Ok(records) }
    })?;
    c.write_bytes(out, &records).map(|()| records.len())
}
