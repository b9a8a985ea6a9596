//! `inotify`.

use std::os::fd::RawFd;

use libc::{AT_FDCWD, c_int};

use super::served;
use crate::errno::Errno;
use crate::fs::{Follow, Inotify};
use crate::syscall::caller::{Caller, Outcome, Word};

pub fn init(_: Caller<'_>, flags: c_int) -> Outcome<RawFd> {
    served()?;
    Ok(Inotify::open(flags)?)
}

pub fn add_watch(c: Caller<'_>, fd: RawFd, path: Word, mask: u32) -> Outcome<c_int> {
    let follow = if mask & libc::IN_DONT_FOLLOW == 0 { Follow::Always } else { Follow::IfSlash };
    let (open, node) = (c.file(fd)?, c.entry(AT_FDCWD, path, follow)?.node()?);
    Ok(open.downcast::<Inotify>().ok_or(Errno::INVAL)?.add_watch(&node, mask)?)
}

pub fn remove_watch(c: Caller<'_>, fd: RawFd, watch: c_int) -> Outcome<()> {
    Ok(c.file(fd)?.downcast::<Inotify>().ok_or(Errno::INVAL)?.remove_watch(watch)?)
}
