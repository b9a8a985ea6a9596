//! Making, removing and following names, and the working directory.

use std::os::fd::RawFd;

use libc::{AT_FDCWD, AT_REMOVEDIR, c_int, mode_t};

use super::{Lookup, not_on_a_disk};
use crate::errno::Errno;
use crate::fs::{self, Entry, Follow, Rename, Resolved};
use crate::memory::Ptr;
use crate::syscall::caller::{Caller, Outcome, Stop, Word};

pub fn mkdirat(c: Caller<'_>, at: RawFd, path: Word, mode: mode_t) -> Outcome<()> {
    Ok(c.entry(at, path, Follow::Never)?.create_directory(mode)?)
}

pub fn mknodat(c: Caller<'_>, at: RawFd, path: Word, mode: mode_t) -> Outcome<()> {
    let entry = c.entry(at, path, Follow::Never)?;
    Ok(match mode & libc::S_IFMT {
        0 | libc::S_IFREG => entry.create_file(mode),
        libc::S_IFIFO => Err(not_on_a_disk("mkfifo")),
        _ => Err(not_on_a_disk("mknod")),
    }?)
}

pub fn unlinkat(c: Caller<'_>, at: RawFd, path: Word, flags: c_int) -> Outcome<()> {
    if let Some(socket) = c.socket_file(at, path) {
        let is_gone = flags == 0 && crate::net::remove_socket_file(&socket);
        return if is_gone { Ok(()) } else { Err(Errno(libc::ENOTDIR).into()) };
    }
    let entry = c.entry(at, path, Follow::Never)?;
    Ok(match flags {
        0 => entry.unlink(),
        AT_REMOVEDIR => entry.remove_directory(),
        _ => Err(Errno::INVAL),
    }?)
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
    let source = c.entry(from_at, from, Follow::Never);
    let (from, to) = both(source, || c.entry(to_at, to, Follow::Never))?;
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
    let source = c.entry(from_at, from, Lookup { follow, ..Lookup::at(flags) });
    // Unlike a rename, a link finds its source before it looks at the other path.
    source.as_ref().ok().map(Entry::node).transpose()?;
    let (from, to) = both(source, || c.entry(to_at, to, Follow::Never))?;
    Ok(from.link(&to)?)
}

/// The two paths of one call, which must be on the same side.
fn both(first: Outcome<Entry>, second: impl FnOnce() -> Outcome<Entry>) -> Outcome<(Entry, Entry)> {
    if let Err(Stop::Failed(errno)) = first {
        return Err(errno.into());
    }
    match (first, second()) {
        (Ok(first), Ok(second)) => Ok((first, second)),
        (_, Err(Stop::Failed(errno))) => Err(errno.into()),
        (Err(Stop::Pass(first)), Err(Stop::Pass(second))) => {
            Err(Stop::Pass([first, second].concat()))
        }
        _ => Err(Errno(libc::EXDEV).into()),
    }
}

pub fn chdir(c: Caller<'_>, path: Word) -> Outcome<()> {
    let path = c.string(path)?;
    Ok(match Lookup::from(Follow::Always).resolve(AT_FDCWD, &path)? {
        Resolved::Disk(entry) => entry.node()?.make_working_directory(),
        Resolved::Real(None) => fs::change_to_real_directory(&path),
        Resolved::Real(Some(detour)) => fs::change_to_real_directory(detour.as_bytes()),
    }?)
}

pub fn fchdir(c: Caller<'_>, fd: RawFd) -> Outcome<()> {
    if c.serves(fd) || !c.is_linked {
        return Ok(c.node(fd, libc::ENOTDIR)?.make_working_directory()?);
    }
    let changed = fs::change_to_real_directory(format!("/proc/self/fd/{fd}").as_bytes());
    Ok(changed.map_err(|errno| if errno == Errno(libc::ENOENT) { Errno::BADF } else { errno })?)
}

pub fn getcwd(c: Caller<'_>, out: Ptr<u8>, room: usize) -> Outcome {
    let mut path = fs::working_directory().ok_or(Stop::PASS)??;
    path.push(0);
    if path.len() > room {
        return Err(Errno(libc::ERANGE).into());
    }
    c.write_bytes(out, &path).map(|()| path.len())
}
