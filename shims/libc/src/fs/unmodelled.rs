//! What a disk cannot do. Each call fails the run, naming itself, and never reaches a real file.

use std::ffi::{c_int, c_void};

use libc::FILE;
use sim_os::syscall::{not_on_a_disk, unsupported};

use super::arguments::CPath;
use super::path_doors;
use crate::real::aliases;

path_doors! {
    fn ftw(path: CPath, visit: *const c_void, descriptors: c_int) -> c_int where _ = path {
        Err(not_on_a_disk("ftw"))
    }

    fn nftw(path: CPath, visit: *const c_void, descriptors: c_int, flags: c_int) -> c_int where _ = path {
        Err(not_on_a_disk("nftw"))
    }

    fn glob(path: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int where _ = path {
        Err(not_on_a_disk("glob"))
    }

    fn freopen(path: CPath, mode: CPath, stream: *mut FILE) -> *mut FILE where _ = path {
        Err(unsupported("freopen"))
    }
}

aliases! {
    fn ftw64(path: CPath, visit: *const c_void, descriptors: c_int) -> c_int =
        ftw(path, visit, descriptors);
    fn nftw64(path: CPath, visit: *const c_void, descriptors: c_int, flags: c_int) -> c_int =
        nftw(path, visit, descriptors, flags);
    fn glob64(pattern: CPath, flags: c_int, on_error: *const c_void, out: *mut c_void) -> c_int =
        glob(pattern, flags, on_error, out);
    fn freopen64(path: CPath, mode: CPath, stream: *mut FILE) -> *mut FILE = freopen(path, mode, stream);
}
