//! Shared memory and semaphores that have names. As with glibc, they are files in `/dev/shm`.

use std::ffi::{CString, c_int, c_uint};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::ptr;

use libc::{O_CLOEXEC, O_CREAT, O_EXCL, O_NOFOLLOW, O_RDWR, mode_t, sem_t};
use sim_os::fd::{Errno, Result};
use sim_os::fs;

use super::arguments::CPath;
use crate::bridge;
use crate::real::{answer, door, errno};

const SEMAPHORE: &[u8] = b"sem.";

door! {
    fn shm_open(name: CPath, flags: c_int, mode: mode_t) -> c_int {
        let flags = flags | O_NOFOLLOW | O_CLOEXEC;
        // SAFETY: the path is a C string.
        answer(path_of(b"", name).map(|path| unsafe { libc::open(path.as_ptr(), flags, mode) }))
    }

    fn shm_unlink(name: CPath) -> c_int {
        // SAFETY: the path is a C string.
        answer(path_of(b"", name).map(|path| unsafe { libc::unlink(path.as_ptr()) }))
    }

    fn sem_open(name: CPath, flags: c_int, mode: mode_t, value: c_uint) -> *mut sem_t
    where (!bridge::exists()) {
        answer(open_semaphore(name, flags, mode, value))
    }

    // It stays mapped, for others in the process may have opened it too.
    fn sem_close(semaphore: *mut sem_t) -> c_int where (!bridge::exists()) {
        0
    }

    fn sem_unlink(name: CPath) -> c_int {
        // SAFETY: the path is a C string.
        answer(path_of(SEMAPHORE, name).map(|path| unsafe { libc::unlink(path.as_ptr()) }))
    }
}

fn path_of(prefix: &[u8], name: CPath) -> Result<CString> {
    let name = name.bytes()?;
    let name = &name[name.iter().take_while(|&&byte| byte == b'/').count()..];
    let path = CString::new([b"/dev/shm/", prefix, name].concat()).ok();
    path.filter(|_| !name.is_empty() && !name.contains(&b'/')).ok_or(Errno::INVAL)
}

/// A process has one address for a semaphore, however often it opens it.
fn open_semaphore(name: CPath, flags: c_int, mode: mode_t, value: c_uint) -> Result<*mut sem_t> {
    const BYTES: usize = size_of::<sem_t>();
    let checked = |result| if result < 0 { Err(Errno(errno())) } else { Ok(result) };
    let (path, flags) =
        (path_of(SEMAPHORE, name)?, flags & (O_CREAT | O_EXCL) | O_RDWR | O_NOFOLLOW);
    // SAFETY: the path is a C string, the descriptor is new, and the mapping is of a whole `sem_t`.
    unsafe {
        let file = OwnedFd::from_raw_fd(checked(libc::open(path.as_ptr(), flags, mode))?);
        let fd = file.as_raw_fd();
        // Whoever finds it empty sets it up, while the others wait.
        checked(libc::flock(fd, libc::LOCK_EX))?;
        if libc::lseek(fd, 0, libc::SEEK_END) == 0 {
            let mut first = std::mem::zeroed::<sem_t>();
            checked(libc::sem_init(
                &raw mut first,
                1,
                if flags & O_CREAT == 0 { 0 } else { value },
            ))?;
            checked(libc::write(fd, (&raw const first).cast(), BYTES) as c_int)?;
        }
        // The mapping would keep the lock.
        checked(libc::flock(fd, libc::LOCK_UN))?;
        if let Some(address) = fs::mapped_at(fd) {
            return Ok(ptr::with_exposed_provenance_mut(address));
        }
        match libc::mmap(
            ptr::null_mut(),
            BYTES,
            libc::PROT_READ | libc::PROT_WRITE,
            libc::MAP_SHARED,
            fd,
            0,
        ) {
            libc::MAP_FAILED => Err(Errno(errno())),
            address => Ok(address.cast()),
        }
    }
}
