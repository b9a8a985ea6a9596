//! Files and directories.
//!
//! A call with a path asks `sim_os::fs` where it leads, and goes to glibc unless that is a disk. A
//! call with a descriptor goes to glibc unless the descriptor is simulated. glibc's functions do
//! not reach each other through doors, so each variant of a call needs one of its own.

mod arguments;
mod attributes;
mod data;
mod directories;
mod names;
mod open;
mod stat;
mod stdio;
mod syscalls;
mod unmodelled;

use std::ffi::c_int;

use sim_os::fd::{self, Errno, Result, Status};
use sim_os::fs::File;

pub(crate) use syscalls::by_number;

/// Defines doors that take a path. The body runs if it leads onto a disk, and gives a `Result`.
/// An `or path => { .. }` after it runs instead if the path names a Unix socket.
///
/// ```text
/// fn rmdir(path: CPath) -> c_int where entry = (AT_FDCWD, path, Follow::Never) { .. }
/// ```
macro_rules! path_doors {
    ($(
        fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty
        where $entry:pat = ($directory:expr, $path:ident, $how:expr) $body:block
        $(or $socket:pat => $on_socket:block)?
    )*) => {$crate::real::door! {$(
        fn $name($($arg: $type),*) -> $result {
            $(if let Some($socket) = $path.socket_file($directory) {
                return $crate::fs::conclude(|| $on_socket);
            })?
            match $path.resolve($directory, $how) {
                Ok(sim_os::fs::Resolved::Real(detour)) => {
                    let $path = $path.or(&detour);
                    // SAFETY: the caller's own call, with a path that means the same.
                    unsafe { $name::real($($arg),*) }
                }
                Ok(sim_os::fs::Resolved::Disk($entry)) => $crate::fs::conclude(|| $body),
                Err(errno) => $crate::real::refuse(errno),
            }
        }
    )*}};
}
use path_doors;

/// Defines doors that take a descriptor. The body runs if it is a file on a disk, and gives a
/// `Result`. Other simulated descriptors get the error named.
///
/// ```text
/// fn fsync(fd: c_int) -> c_int where file = (fd, EINVAL) { .. }
/// ```
macro_rules! file_doors {
    ($(
        fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty
        where $file:pat = ($fd:ident, $otherwise:expr) $body:block
    )*) => {$crate::real::door! {$(
        fn $name($($arg: $type),*) -> $result where (sim_os::fd::is_simulated($fd)) {
            $crate::fs::conclude(|| $crate::fs::on_file($fd, $otherwise, |$file, _| $body))
        }
    )*}};
}
use file_doors;

/// Defines doors that, in a simulation, are another door under a different name.
macro_rules! aliases {
    ($(fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty = $call:expr;)*) => {
        $crate::real::door! {$(
            fn $name($($arg: $type),*) -> $result {
                // SAFETY: the two calls ask the same of their arguments.
                unsafe { $call }
            }
        )*}
    };
}
use aliases;

/// What C returns for a success.
trait Success<T> {
    fn value(self) -> T;
}

impl<T> Success<T> for T {
    fn value(self) -> T {
        self
    }
}

impl Success<c_int> for () {
    fn value(self) -> c_int {
        0
    }
}

impl Success<isize> for usize {
    fn value(self) -> isize {
        self as isize
    }
}

fn conclude<T: crate::real::Fallible, S: Success<T>>(call: impl FnOnce() -> Result<S>) -> T {
    crate::real::answer(call().map(Success::value))
}

/// Runs `call` on the file behind `fd`, which must be open for more than its path.
fn on_file<T>(
    fd: c_int,
    otherwise: c_int,
    call: impl FnOnce(&File, Status) -> Result<T>,
) -> Result<T> {
    let open = fd::get(fd)?;
    let file = open.downcast::<File>().ok_or(Errno(otherwise))?;
    let status = open.enter()?;
    if file.is_path_only() { Err(Errno::BADF) } else { call(file, status) }
}

/// An offset or a length, which must not be negative.
fn unsigned(value: i64) -> Result<u64> {
    value.try_into().map_err(|_| Errno::INVAL)
}
