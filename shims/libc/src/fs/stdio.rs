//! C's `FILE` streams on simulated descriptors.
//!
//! glibc keeps the buffer and calls back here for the I/O. It does so holding the stream's lock,
//! which no door can see, so a callback on a file never blocks: it joins the disk's queue, and the
//! next call that waits for the disk waits for it too.

use std::ffi::{c_char, c_int, c_void};
use std::io::IoSlice;
use std::rc::Rc;
use std::slice;

use libc::{AT_FDCWD, FILE, O_APPEND, O_CREAT, O_RDWR, O_TRUNC, O_WRONLY, off_t};
use sim_kernel::{cpu, process};
use sim_os::fd::{self, Errno, OpenFile, Result, Status};
use sim_os::fs::File;
use sim_os::syscall::Stop;

use super::arguments::CPath;
use crate::real::{aliases, answer, door};
use crate::syscall::{attempt, words};

door! {
    fn fopen(path: CPath, mode: CPath) -> *mut FILE {
        // SAFETY: the caller's own call, with a path that means the same.
        let real = |path| unsafe { fopen::real(path, mode) };
        answer(flags_of(mode).and_then(|flags| open(path, (flags, 0o666), mode, real)))
    }

    fn fdopen(fd: c_int, mode: CPath) -> *mut FILE where (fd::is_simulated(fd)) {
        answer(stream_on(fd, mode))
    }

    fn tmpfile() -> *mut FILE {
        let (path, mode) = (CPath(c"/tmp".as_ptr()), CPath(c"w+".as_ptr()));
        // SAFETY: it takes no arguments.
        answer(open(path, (libc::O_TMPFILE | O_RDWR, 0o600), mode, |_| unsafe { tmpfile::real() }))
    }
}

aliases! {
    fn fopen64(path: CPath, mode: CPath) -> *mut FILE = fopen(path, mode);
    fn tmpfile64() -> *mut FILE = tmpfile();
}

fn open(
    path: CPath,
    (flags, permissions): (c_int, libc::mode_t),
    mode: CPath,
    real: impl FnOnce(CPath) -> *mut FILE,
) -> Result<*mut FILE> {
    // SAFETY: the path is a C string or null.
    match unsafe { attempt(libc::SYS_openat, words!(AT_FDCWD, path.0, flags, permissions)) } {
        Ok(fd) => stream_on(fd as c_int, mode),
        Err(Stop::Failed(errno)) => Err(errno),
        Err(Stop::Pass(detours)) => Ok(real(path.or(detours.first().map(|(_, path)| path)))),
    }
}

/// `cookie_io_functions_t`. The cookie is the descriptor.
#[repr(C)]
struct Callbacks {
    read: unsafe extern "C" fn(usize, *mut u8, usize) -> isize,
    write: unsafe extern "C" fn(usize, *const u8, usize) -> isize,
    seek: extern "C" fn(usize, &mut off_t, c_int) -> c_int,
    close: extern "C" fn(usize) -> c_int,
}

/// The start of `struct _IO_FILE`, which is part of glibc's ABI.
#[repr(C)]
struct StreamHead {
    flags: c_int,
    pointers: [*mut c_void; 13],
    fileno: c_int,
}

unsafe extern "C" {
    fn fopencookie(cookie: usize, mode: *const c_char, callbacks: Callbacks) -> *mut FILE;
}

fn flags_of(mode: CPath) -> Result<c_int> {
    let mode = mode.bytes()?.split(|&letter| letter == b',').next().unwrap_or_default();
    let flags = match mode.first() {
        Some(b'r') => libc::O_RDONLY,
        Some(b'w') => O_WRONLY | O_CREAT | O_TRUNC,
        Some(b'a') => O_WRONLY | O_CREAT | O_APPEND,
        _ => return Err(Errno::INVAL),
    };
    Ok(mode.iter().fold(flags, |flags, letter| match letter {
        b'+' => flags & !libc::O_ACCMODE | O_RDWR,
        b'x' => flags | libc::O_EXCL,
        b'e' => flags | libc::O_CLOEXEC,
        _ => flags,
    }))
}

fn stream_on(fd: c_int, mode: CPath) -> Result<*mut FILE> {
    let (open, flags) = (fd::get(fd)?, flags_of(mode)?);
    open.set_status(open.status() | Status::from_bits_retain(flags & O_APPEND));
    let plain_mode = match (flags & libc::O_ACCMODE, flags & O_APPEND != 0) {
        (O_RDWR, true) => c"a+",
        (O_RDWR, false) => c"r+",
        (O_WRONLY, true) => c"a",
        (O_WRONLY, false) => c"w",
        _ => c"r",
    };
    if let Some(file) = open.downcast::<File>().filter(|_| plain_mode == c"a") {
        file.seek(0, libc::SEEK_END)?;
    }
    // SAFETY: the callbacks keep their contract, and a stream begins with that head.
    unsafe {
        let stream =
            fopencookie(fd as usize, plain_mode.as_ptr(), Callbacks { read, write, seek, close });
        // So that `fsync(fileno(stream))` works.
        stream.cast::<StreamHead>().as_mut().ok_or(Errno(libc::ENOMEM))?.fileno = fd;
        Ok(stream)
    }
}

/// glibc flushes every stream when the real process exits, long after the simulation.
fn on_open<T>(cookie: usize, call: impl FnOnce(Rc<OpenFile>) -> Result<T>) -> Result<T> {
    if !sim_kernel::inside() || process::is_dead() {
        return Err(Errno::BADF);
    }
    cpu::uncharged(|| match fd::get(cookie as c_int)? {
        open if open.is_closed() => Err(Errno::BADF),
        open => call(open),
    })
}

unsafe extern "C" fn read(cookie: usize, buffer: *mut u8, room: usize) -> isize {
    // SAFETY: glibc gives that much room, which is initialised first.
    let buffer = unsafe {
        buffer.write_bytes(0, room);
        slice::from_raw_parts_mut(buffer, room)
    };
    let count = on_open(cookie, |open| match open.downcast::<File>() {
        Some(file) => file.submit_read(&mut buffer.into(), None),
        None => open.read(&mut buffer.into()),
    });
    answer(count.map(usize::cast_signed))
}

/// glibc takes any short count for an error, with the cause in `errno`.
unsafe extern "C" fn write(cookie: usize, buffer: *const u8, length: usize) -> isize {
    // SAFETY: glibc gives that many bytes.
    let mut rest = unsafe { slice::from_raw_parts(buffer, length) };
    while !rest.is_empty() {
        let written = on_open(cookie, |open| match open.downcast::<File>() {
            Some(file) => file.submit_write(&[IoSlice::new(rest)], None, open.status()),
            None => open.write(&[IoSlice::new(rest)]),
        });
        match written {
            Ok(count) => rest = &rest[count..],
            Err(errno) => {
                crate::real::set_errno(errno);
                break;
            }
        }
    }
    (length - rest.len()) as isize
}

extern "C" fn seek(cookie: usize, offset: &mut off_t, whence: c_int) -> c_int {
    answer(on_open(cookie, |open| {
        let file = open.downcast::<File>().ok_or(Errno(libc::ESPIPE))?;
        *offset = file.seek(*offset, whence)? as off_t;
        Ok(0)
    }))
}

extern "C" fn close(cookie: usize) -> c_int {
    // SAFETY: the stream owns the descriptor.
    unsafe { libc::close(cookie as c_int) }
}
