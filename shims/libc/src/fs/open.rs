//! Opening files, and making temporary ones.

use std::ffi::{c_char, c_int};
use std::{ptr, slice};

use libc::{AT_FDCWD, O_CREAT, O_EXCL, O_RDWR, O_TRUNC, O_WRONLY, mode_t};
use sim_os::fd::Result;
use sim_os::fs::{self, Follow, Resolved};

use super::aliases;
use super::arguments::CPath;
use super::names::mkdirat;
use crate::real::{door, errno, refuse};

door! {
    fn openat(directory: c_int, path: CPath, flags: c_int, mode: mode_t) -> c_int {
        match try_open(directory, path, flags, mode) {
            Ok(Opened::Simulated(fd)) => fd,
            // SAFETY: the caller's own call, with a path that means the same.
            Ok(Opened::Real(detour)) => unsafe {
                openat::real(directory, path.or(&detour), flags, mode)
            },
            Err(errno) => refuse(errno),
        }
    }

    fn mkostemps(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int {
        let flags = flags & !libc::O_ACCMODE | O_RDWR | O_CREAT | O_EXCL;
        // SAFETY: the caller gives a string that may be changed.
        unsafe { with_unused_name(template, suffix, |path| openat(AT_FDCWD, path, flags, 0o600)) }
    }

    fn mkdtemp(template: *mut c_char) -> *mut c_char {
        // SAFETY: the caller gives a string that may be changed.
        let made = unsafe { with_unused_name(template, 0, |path| mkdirat(AT_FDCWD, path, 0o700)) };
        if made == 0 { template } else { ptr::null_mut() }
    }

    fn umask(mask: mode_t) -> mode_t {
        // SAFETY: it takes no pointers. Real files are to be masked too.
        unsafe { umask::real(mask) };
        fs::set_umask(mask)
    }
}

aliases! {
    fn openat64(at: c_int, path: CPath, flags: c_int, mode: mode_t) -> c_int =
        openat(at, path, flags, mode);
    fn open(path: CPath, flags: c_int, mode: mode_t) -> c_int = openat(AT_FDCWD, path, flags, mode);
    fn open64(path: CPath, flags: c_int, mode: mode_t) -> c_int = open(path, flags, mode);
    fn creat(path: CPath, mode: mode_t) -> c_int = open(path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    fn creat64(path: CPath, mode: mode_t) -> c_int = creat(path, mode);

    // What `_FORTIFY_SOURCE` turns them into.
    fn __open_2(path: CPath, flags: c_int) -> c_int = open(path, flags, 0);
    fn __open64_2(path: CPath, flags: c_int) -> c_int = open(path, flags, 0);
    fn __openat_2(at: c_int, path: CPath, flags: c_int) -> c_int = openat(at, path, flags, 0);
    fn __openat64_2(at: c_int, path: CPath, flags: c_int) -> c_int = openat(at, path, flags, 0);

    fn mkstemp(template: *mut c_char) -> c_int = mkostemps(template, 0, 0);
    fn mkstemp64(template: *mut c_char) -> c_int = mkostemps(template, 0, 0);
    fn mkostemp(template: *mut c_char, flags: c_int) -> c_int = mkostemps(template, 0, flags);
    fn mkostemp64(template: *mut c_char, flags: c_int) -> c_int = mkostemps(template, 0, flags);
    fn mkstemps(template: *mut c_char, suffix: c_int) -> c_int = mkostemps(template, suffix, 0);
    fn mkstemps64(template: *mut c_char, suffix: c_int) -> c_int = mkostemps(template, suffix, 0);
    fn mkostemps64(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int =
        mkostemps(template, suffix, flags);
}

pub(super) enum Opened {
    Simulated(c_int),
    /// Not opened: it is for glibc, perhaps by another path.
    Real(Option<std::ffi::CString>),
}

pub(super) fn try_open(
    directory: c_int,
    path: CPath,
    flags: c_int,
    mode: mode_t,
) -> Result<Opened> {
    // `O_PATH` turns the other flags off.
    let kept = libc::O_PATH | libc::O_DIRECTORY | libc::O_NOFOLLOW | libc::O_CLOEXEC;
    let flags = if flags & libc::O_PATH != 0 { flags & kept } else { flags };
    if let Some(opened) = fs::open_machine_file(path.bytes()?, flags) {
        return opened.map(Opened::Simulated);
    }
    let has = |flag| flags & flag != 0;
    let follow = match (has(O_CREAT), has(libc::O_NOFOLLOW)) {
        (true, false) if !has(O_EXCL) => Follow::UnlessSlash,
        (true, _) => Follow::Never,
        (false, true) => Follow::IfSlash,
        (false, false) => Follow::Always,
    };
    match path.resolve(directory, follow)? {
        Resolved::Disk(entry) => entry.open(flags, mode).map(Opened::Simulated),
        Resolved::Real(detour) => Ok(Opened::Real(detour)),
    }
}

/// Fills in the `XXXXXX` before the suffix of `template` from the seed, until `create` finds the
/// name free.
unsafe fn with_unused_name(
    template: *mut c_char,
    suffix: c_int,
    create: impl Fn(CPath) -> c_int,
) -> c_int {
    const BLANK: &[u8] = b"XXXXXX";
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    // SAFETY: the caller gives a string that may be changed.
    let text: &mut [u8] =
        unsafe { slice::from_raw_parts_mut(template.cast(), libc::strlen(template) + 1) };
    let end = usize::try_from(suffix).ok().and_then(|suffix| text.len().checked_sub(suffix + 1));
    let Some(end) = end.filter(|&end| text[..end].ends_with(BLANK)) else {
        return refuse(libc::EINVAL);
    };
    loop {
        let blank = &mut text[end - BLANK.len()..end];
        sim_os::entropy::fill(blank);
        blank.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte) % LETTERS.len()]);
        // SAFETY: it still ends with its NUL.
        let result = create(unsafe { CPath::new(text.as_ptr().cast()) });
        if result >= 0 || errno() != libc::EEXIST {
            return result;
        }
    }
}
