//! C's `FILE` streams on simulated descriptors.
//!
//! glibc keeps the buffer and calls back here for the I/O. It does so holding the stream's lock,
//! which no door can see, so a callback on a file never blocks: it joins the disk's queue, and the
//! next call that waits for the disk waits for it too.

use std::ffi::{c_char, c_int, c_void};
use std::io::IoSlice;
use std::rc::Rc;
use std::slice;

use libc::{FILE, O_APPEND, O_CREAT, O_RDWR, O_TRUNC, O_WRONLY, off_t};
use sim_kernel::{cpu, process};
use sim_os::fd::{self, Errno, OpenFile, Result, Status};
use sim_os::fs::File;
use sim_os::syscall::are_paths_served;

use super::arguments::CPath;
use crate::real::{aliases, answer, door, errno};

/// Bits of a stream's flags, which are part of glibc's ABI.
const NO_READS: c_int = 0x4;
const NO_WRITES: c_int = 0x8;
const IS_APPENDING: c_int = 0x1000;

door! {
    fn fopen(path: CPath, mode: CPath) -> *mut FILE where (are_paths_served()) {
        // SAFETY: the caller gives a mode.
        answer(open(path, flags_of(mode), 0o666).map(|fd| unsafe { fdopen(fd, mode) }))
    }

    fn fdopen(fd: c_int, mode: CPath) -> *mut FILE where (fd::is_simulated(fd)) {
        answer(stream_on(fd, mode))
    }

    fn fflush(stream: *mut FILE) -> c_int where (stream.is_null() && are_paths_served()) {
        flush_own()
    }

    fn tmpfile() -> *mut FILE where (are_paths_served()) {
        let opened = open(CPath(c"/tmp".as_ptr()), Ok(libc::O_TMPFILE | O_RDWR), 0o600);
        answer(opened.and_then(|fd| stream_on(fd, CPath(c"w+".as_ptr()))))
    }

    fn freopen(path: CPath, mode: CPath, stream: *mut FILE) -> *mut FILE where (are_paths_served()) {
        // SAFETY: the caller gives an open stream.
        answer(unsafe { reopen(path, mode, stream) }.map(|()| stream))
    }
}

aliases! {
    fn fopen64(path: CPath, mode: CPath) -> *mut FILE = fopen(path, mode);
    fn tmpfile64() -> *mut FILE = tmpfile();
    fn freopen64(path: CPath, mode: CPath, stream: *mut FILE) -> *mut FILE = freopen(path, mode, stream);
}

fn open(path: CPath, flags: Result<c_int>, permissions: libc::mode_t) -> Result<c_int> {
    // SAFETY: the path is a C string or null.
    match unsafe { libc::open(path.0, flags?, permissions) } {
        -1 => Err(Errno(errno())),
        fd => Ok(fd),
    }
}

/// Puts another file behind the stream's descriptor.
///
/// # Safety
/// `stream` is open.
unsafe fn reopen(path: CPath, mode: CPath, stream: *mut FILE) -> Result<()> {
    // SAFETY: the caller gives an open stream, which begins with that head.
    unsafe {
        libc::fflush(stream);
        let (old, flags) = (libc::fileno(stream), flags_of(mode)?);
        let same = format!("/proc/self/fd/{old}\0");
        let new = open(
            if path.0.is_null() { CPath(same.as_ptr().cast()) } else { path },
            Ok(flags),
            0o666,
        )?;
        let moved = (libc::dup3(new, old, flags & libc::O_CLOEXEC) >= 0)
            .then_some(())
            .ok_or(Errno(errno()));
        libc::close(new);
        let head = &mut *stream.cast::<StreamHead>();
        head.flags &= !(NO_READS | NO_WRITES | IS_APPENDING);
        head.flags |= match flags & libc::O_ACCMODE {
            libc::O_RDONLY => NO_WRITES,
            O_WRONLY => NO_READS,
            _ => 0,
        } | if flags & O_APPEND == 0 { 0 } else { IS_APPENDING };
        libc::fseek(stream, 0, if flags & O_APPEND == 0 { libc::SEEK_SET } else { libc::SEEK_END });
        libc::clearerr(stream);
        moved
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
    safe fn _IO_list_lock();
    safe fn _IO_list_unlock();
    safe fn _IO_iter_begin() -> *mut FILE;
    fn _IO_iter_next(stream: *mut FILE) -> *mut FILE;
    fn __fpending(stream: *mut FILE) -> usize;
    static stdout: *mut FILE;
}

/// Flushes the calling process's streams. glibc lists those of all hosts together.
pub(crate) fn flush_own() -> c_int {
    // SAFETY: a listed stream is open. Only its own process closes it, and that is the caller's.
    unsafe {
        _IO_list_lock();
        let (mut own, mut stream) = (vec![stdout], _IO_iter_begin());
        while let Some(head) = stream.cast::<StreamHead>().as_ref() {
            own.extend(fd::is_own(head.fileno).then_some(stream));
            stream = _IO_iter_next(stream);
        }
        _IO_list_unlock();
        // A thread that waits to read holds the lock of its stream.
        own.retain(|&stream| __fpending(stream) > 0);
        own.into_iter().fold(0, |failed, stream| failed | fflush::real(stream))
    }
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
            Some(file) => file.submit_write(&[IoSlice::new(rest)], open.status()),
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
