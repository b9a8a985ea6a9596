//! `open`.

use std::os::fd::RawFd;

use libc::{EISDIR, ENOENT, ENOTDIR, ENXIO, c_int, mode_t};
use libc::{O_ACCMODE, O_CREAT, O_DIRECTORY, O_EXCL, O_NOFOLLOW, O_PATH, O_TRUNC};
use sim_kernel::host;

use super::entry::{Entry, masked};
use super::file::File;
use super::node::{Change, New, Node};
use super::path::{Follow, resolve};
use super::{devices, refuse_if};
use crate::errno::{Errno, Result};
use crate::{with_files, with_mounts};

/// `openat`.
pub fn open(directory: RawFd, path: &[u8], flags: c_int, mode: mode_t) -> Result<RawFd> {
    // `O_PATH` turns the other flags off.
    let kept = O_PATH | O_DIRECTORY | O_NOFOLLOW | libc::O_CLOEXEC;
    let flags = if flags & O_PATH != 0 { flags & kept } else { flags };
    let has = |flag| flags & flag == flag;
    refuse_if(has(O_CREAT | O_DIRECTORY), libc::EINVAL)?;
    refuse_if(has(libc::O_TMPFILE) && flags & O_ACCMODE == libc::O_RDONLY, libc::EINVAL)?;
    refuse_if(path.is_empty(), ENOENT)?;
    let follow = match (has(O_CREAT), has(O_NOFOLLOW)) {
        (true, false) if !has(O_EXCL) => Follow::UnlessSlash,
        (true, _) => Follow::Never,
        (false, true) => Follow::IfSlash,
        (false, false) => Follow::Always,
    };
    let entry = resolve(directory, path, follow)?;
    refuse_if(has(O_CREAT) && entry.has_slash(), EISDIR)?;
    match entry.node() {
        Err(Errno(ENOENT)) if has(O_CREAT) => create(&entry, flags, mode),
        Ok(_) if has(O_CREAT | O_EXCL) => Err(Errno(libc::EEXIST)),
        Ok(node) if has(libc::O_TMPFILE) => create_nameless(&node, flags, masked(mode)),
        found => open_existing(&found?, flags),
    }
}

/// `memfd_create`, given the `flags` of `open`.
pub fn memfd(flags: c_int) -> Result<RawFd> {
    let host = host::current();
    let memory = with_mounts(host, |mounts| mounts.memory(host));
    create_nameless(&memory.root(), flags | libc::O_RDWR | O_EXCL, 0o777)
}

fn create(entry: &Entry, flags: c_int, mode: mode_t) -> Result<RawFd> {
    let opened = entry.create(New::File { flags }, masked(mode)).map(|it| File::open(it, flags));
    entry.wait();
    opened
}

fn create_nameless(directory: &Node, flags: c_int, permissions: mode_t) -> Result<RawFd> {
    refuse_if(!directory.is_directory(), ENOTDIR)?;
    directory.check_access(libc::W_OK | libc::X_OK)?;
    let made = directory.create(None, New::File { flags }, permissions);
    let opened = made.map(|node| File::open(node, flags));
    directory.wait();
    opened
}

fn open_existing(node: &Node, flags: c_int) -> Result<RawFd> {
    let has = |flag| flags & flag != 0;
    let reads = if flags & O_ACCMODE == libc::O_WRONLY { 0 } else { libc::R_OK };
    let wanted = reads | if has(O_ACCMODE | O_TRUNC) { libc::W_OK } else { 0 };
    refuse_if(has(O_DIRECTORY) && !node.is_directory(), ENOTDIR)?;
    match node.file_type() {
        _ if has(O_PATH) => {}
        libc::S_IFDIR => {
            refuse_if(has(O_ACCMODE | O_CREAT | O_TRUNC), EISDIR)?;
            node.check_access(wanted)?;
        }
        libc::S_IFLNK => return Err(Errno(libc::ELOOP)),
        file_type => {
            node.check_access(wanted)?;
            if let Some(device) = devices::behind(node) {
                return Ok(File::open(device, flags));
            }
            if let Some(opened) = node.open_elsewhere(flags) {
                return opened;
            }
            if file_type == libc::S_IFIFO {
                return open_fifo(node, flags);
            }
            refuse_if(file_type != libc::S_IFREG, ENXIO)?;
        }
    }
    let node = node.open(flags)?;
    if has(O_ACCMODE) {
        with_files(|files| files.mappings.follow(&node));
    }
    let fd = File::open(node.clone(), flags);
    if has(O_TRUNC)
        && let Err(errno) = node.apply(&Change::Size(0))
    {
        return crate::fd::close(fd).and(Err(errno));
    }
    Ok(fd)
}

fn open_fifo(node: &Node, flags: c_int) -> Result<RawFd> {
    let pipe = with_files(|files| {
        let mut fifos = files.fifos.borrow_mut();
        fifos.retain(|_, pipe| pipe.is_open());
        fifos.entry(node.id()).or_default().clone()
    });
    pipe.open_by_name(flags)
}
