//! Opening files, and listing directories.

use std::os::fd::RawFd;

use libc::{AT_FDCWD, O_CREAT, O_EXCL, c_int, mode_t};

use super::not_on_a_disk;
use crate::errno::Errno;
use crate::fs::{self, Follow};
use crate::memory::Ptr;
use crate::syscall::caller::{Caller, Outcome, Word};

pub fn openat(c: Caller<'_>, at: RawFd, path: Word, flags: c_int, mode: mode_t) -> Outcome<RawFd> {
    // `O_PATH` turns the other flags off.
    let kept = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW | libc::O_CLOEXEC;
    let flags = if flags & libc::O_PATH != 0 { flags & kept } else { flags };
    if let Some(opened) = fs::open_machine_file(&c.string(path)?, flags) {
        return Ok(opened?);
    }
    let has = |flag| flags & flag != 0;
    let follow = match (has(O_CREAT), has(libc::O_NOFOLLOW)) {
        (true, false) if !has(O_EXCL) => Follow::UnlessSlash,
        (true, _) => Follow::Never,
        (false, true) => Follow::IfSlash,
        (false, false) => Follow::Always,
    };
    Ok(c.entry(at, path, follow)?.open(flags, mode)?)
}

pub fn umask(c: Caller<'_>, mask: mode_t) -> Outcome<mode_t> {
    if c.is_linked {
        // SAFETY: it takes no pointers. Real files are to be masked too.
        sim_kernel::outside(|| unsafe { libc::umask(mask) });
    }
    Ok(fs::set_umask(mask))
}

pub fn getdents64(c: Caller<'_>, fd: RawFd, out: Ptr<u8>, room: u32) -> Outcome {
    let records = c.on_file(fd, libc::ENOTDIR, |file, _| {
        let (position, mut records) = (file.seek(0, libc::SEEK_CUR)?, Vec::new());
        for entry in file.list()?.iter().filter(|entry| entry.next_offset > position) {
            let record = entry.record();
            if records.len() + record.len() > room as usize {
                return if records.is_empty() { Err(Errno::INVAL) } else { Ok(records) };
            }
            records.extend(record);
            file.seek(entry.next_offset as i64, libc::SEEK_SET)?;
        }
        Ok(records)
    })?;
    c.write_bytes(out, &records).map(|()| records.len())
}

pub fn inotify_add_watch(c: Caller<'_>, path: Word) -> Outcome {
    c.entry(AT_FDCWD, path, Follow::Always)?;
    Err(not_on_a_disk("inotify_add_watch").into())
}
