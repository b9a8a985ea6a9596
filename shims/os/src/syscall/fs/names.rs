//! Making, removing and following names, and the working directory.

use std::os::fd::RawFd;

use libc::{AT_FDCWD, AT_REMOVEDIR, c_int, mode_t};

use super::{Lookup, served};
use crate::errno::Errno;
use crate::fs::{self, Follow, Rename};
use crate::memory::Ptr;
use crate::syscall::caller::{Caller, Outcome, Word, only};

pub fn mkdirat(c: Caller<'_>, at: RawFd, path: Word, mode: mode_t) -> Outcome<()> {
    Ok(c.entry(at, path, Follow::Never)?.create_directory(mode)?)
}

pub fn mknodat(c: Caller<'_>, at: RawFd, path: Word, mode: mode_t) -> Outcome<()> {
    Ok(c.entry(at, path, Follow::Never)?.create_node(mode)?)
}

pub fn unlinkat(c: Caller<'_>, at: RawFd, path: Word, flags: c_int) -> Outcome<()> {
    let is_directory = only(flags, AT_REMOVEDIR)? != 0;
    Ok(c.entry(at, path, Follow::Never)?.remove(is_directory)?)
}

pub fn symlinkat(c: Caller<'_>, target: Word, at: RawFd, path: Word) -> Outcome<()> {
    Ok(c.entry(at, path, Follow::Never)?.create_symlink(&c.string(target)?)?)
}

pub fn readlinkat(c: Caller<'_>, at: RawFd, path: Word, out: Ptr<u8>, room: c_int) -> Outcome {
    let how = Lookup { follow: Follow::IfSlash, may_be_empty: at != AT_FDCWD };
    let target = c.entry(at, path, how)?.node()?.link_target()?;
    let room = usize::try_from(room).ok().filter(|&room| room > 0).ok_or(Errno::INVAL)?;
    c.fill(&[out.span(room)], |sink| Ok(sink.put(&target)))
}

pub fn renameat2(
    c: Caller<'_>,
    from_at: RawFd,
    from: Word,
    to_at: RawFd,
    to: Word,
    flags: u32,
) -> Outcome<()> {
    let (from, to) = (c.entry(from_at, from, Follow::Never)?, c.entry(to_at, to, Follow::Never)?);
    Ok(match flags {
        0 => from.rename(&to, Rename::Replace),
        libc::RENAME_NOREPLACE => from.rename(&to, Rename::NoReplace),
        libc::RENAME_EXCHANGE => from.rename(&to, Rename::Exchange),
        _ => Err(Errno::INVAL),
    }?)
}

pub fn linkat(
    c: Caller<'_>,
    from_at: RawFd,
    from: Word,
    to_at: RawFd,
    to: Word,
    flags: c_int,
) -> Outcome<()> {
    let follow =
        if flags & libc::AT_SYMLINK_FOLLOW != 0 { Follow::Always } else { Follow::IfSlash };
    let source = c.entry(from_at, from, Lookup { follow, ..Lookup::at(flags) })?.node()?;
    Ok(c.entry(to_at, to, Follow::Never)?.link(&source)?)
}

pub fn chdir(c: Caller<'_>, path: Word) -> Outcome<()> {
    Ok(c.entry(AT_FDCWD, path, Follow::Always)?.node()?.make_working_directory()?)
}

pub fn fchdir(_: Caller<'_>, fd: RawFd) -> Outcome<()> {
    served()?;
    let entry = if fd < 0 { Err(Errno::BADF) } else { fs::resolve(fd, b"", Follow::Always) };
    Ok(entry?.node()?.make_working_directory()?)
}

pub fn getcwd(c: Caller<'_>, out: Ptr<u8>, room: usize) -> Outcome {
    served()?;
    let mut path = fs::working_directory()?.real_path()?;
    path.push(0);
    if path.len() > room {
        return Err(Errno(libc::ERANGE).into());
    }
    c.write_bytes(out, &path).map(|()| path.len())
}
