//! What a disk cannot do. Each call fails the run, naming itself, and never reaches a real file.

use std::ffi::{c_int, c_void};

use libc::{AT_FDCWD, off_t};
use sim_os::fd;
use sim_os::fs::Follow;

use super::arguments::CPath;
use super::{aliases, path_doors};
use crate::real::{door, set_errno};

door! {
    fn mmap(at: *mut c_void, length: usize, access: c_int, flags: c_int, fd: c_int, offset: off_t)
    -> *mut c_void where (fd::is_simulated(fd) && flags & libc::MAP_ANONYMOUS == 0) {
        not_on_a_disk("mmap");
        libc::MAP_FAILED
    }

    fn mmap64(at: *mut c_void, length: usize, access: c_int, flags: c_int, fd: c_int, offset: off_t)
    -> *mut c_void where (fd::is_simulated(fd)) {
        // SAFETY: the arguments mean the same there.
        unsafe { mmap(at, length, access, flags, fd, offset) }
    }
}

path_doors! {
    fn inotify_add_watch(fd: c_int, path: CPath, events: u32) -> c_int
    where _ = (AT_FDCWD, path, Follow::Always) {
        Ok(not_on_a_disk("inotify_add_watch"))
    }

    fn ftw(path: CPath, visit: *const c_void, descriptors: c_int) -> c_int
    where _ = (AT_FDCWD, path, Follow::Always) {
        Ok(not_on_a_disk("ftw"))
    }

    fn nftw(path: CPath, visit: *const c_void, descriptors: c_int, flags: c_int) -> c_int
    where _ = (AT_FDCWD, path, Follow::Always) {
        Ok(not_on_a_disk("nftw"))
    }

    fn glob(pattern: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int
    where _ = (AT_FDCWD, pattern, Follow::Always) {
        Ok(not_on_a_disk("glob"))
    }
}

aliases! {
    fn ftw64(path: CPath, visit: *const c_void, descriptors: c_int) -> c_int =
        ftw(path, visit, descriptors);
    fn nftw64(path: CPath, visit: *const c_void, descriptors: c_int, flags: c_int) -> c_int =
        nftw(path, visit, descriptors, flags);
    fn glob64(pattern: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int =
        glob(pattern, flags, on_error, out);
}

/// Fails the run, and gives -1 with `ENOSYS`.
pub(super) fn not_on_a_disk(call: &str) -> c_int {
    sim_kernel::fail(format!("`{call}` is not supported on a simulated disk"));
    set_errno(libc::ENOSYS);
    -1
}
