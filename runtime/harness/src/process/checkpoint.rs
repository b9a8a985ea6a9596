//! The processes of [checkpoints](crate::checkpoints). Nothing here allocates.
//!
//! Each is a child of the fork server, like the run that it is a copy of.

use std::fs::File;
use std::io::{self, Read};
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;

use rustix::fs::{RawDir, fstat};
use rustix::process::{self, Pid, PidfdFlags, Signal, kill_process, pidfd_open};
use sim_kernel::Moment;

use super::{checked, die_with_parent, leave, or_leave, reap, watchdog};
use crate::board::{Shared, Slot};

const WAKE: Signal = Signal::USR1;

/// A server's checkpoints hold no more memory than this together, unless there is only one.
const MAX_KIB: i64 = 2 << 20;

/// Whether a server can wait for a run that it has not forked. That takes Linux 5.3.
pub(crate) fn are_possible() -> bool {
    pidfd_open(process::getpid(), PidfdFlags::empty()).is_ok()
}

/// How much a process has that its copies would share with it, and could change under it.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Ties {
    threads: u64,
    descriptors: usize,
    mappings: usize,
}

impl Ties {
    pub(super) fn count() -> io::Result<Self> {
        let threads = fstat(File::open("/proc/self/task")?)?.st_nlink as _;
        Ok(Self { threads, descriptors: writable_descriptors()?, mappings: shared_mappings()? })
    }
}

/// The simulator reads real files at offsets of its own, so reading changes nothing.
fn writable_descriptors() -> io::Result<usize> {
    let (mut buffer, mut count) = ([MaybeUninit::uninit(); 1024], 0);
    let mut entries = RawDir::new(File::open("/proc/self/fd")?, &mut buffer);
    while let Some(entry) = entries.next() {
        let Ok(Ok(fd)) = entry?.file_name().to_str().map(str::parse) else { continue };
        // SAFETY: the calls take no pointers.
        let [flags, seals] =
            [libc::F_GETFL, libc::F_GET_SEALS].map(|request| unsafe { libc::fcntl(fd, request) });
        let is_sealed = seals > 0 && seals & libc::F_SEAL_WRITE != 0;
        count += usize::from(flags & libc::O_ACCMODE != libc::O_RDONLY && !is_sealed);
    }
    Ok(count)
}

fn shared_mappings() -> io::Result<usize> {
    let (mut maps, mut buffer) = (File::open("/proc/self/maps")?, [0; 1024]);
    let (mut count, mut spaces, mut last) = (0, 0, 0);
    while let length @ 1.. = maps.read(&mut buffer)? {
        for &byte in &buffer[..length] {
            spaces = if byte == b'\n' { 0 } else { spaces + usize::from(byte == b' ') };
            // The second field of a line ends in `s` or `p`.
            count += usize::from(byte == b' ' && spaces == 2 && last == b's');
            last = byte;
        }
    }
    Ok(count)
}

/// Leaves a checkpoint, unless the run has made new `ties`. Returns in this process, and later in
/// each trial that goes on from here.
pub(super) fn leave_one(board: &Shared, moment: Moment, ties: Ties) {
    if !has_room(board) || Ties::count().ok() != Some(ties) {
        return;
    }
    let server = process::getppid();
    // SAFETY: zeroes are an empty set, and each pointer is to a live local.
    let wake = unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&raw mut set, WAKE.as_raw());
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const set, ptr::null_mut());
        set
    };
    while is_the_copy(board, moment) {
        if die_with_parent().is_err() || process::getppid() != server {
            leave(1);
        }
        // SAFETY: the pointer is to a live local.
        while unsafe { libc::sigwaitinfo(&raw const wake, ptr::null_mut()) } == -1 {}
        sim_kernel::go_on_after_fork();
        mem::forget(or_leave(|| watchdog::start(board.order().watchdog, libc::CLOCK_MONOTONIC)));
    }
}

fn has_room(board: &Shared) -> bool {
    let taken = board.checkpoints.iter().filter(|slot| slot.pid.load(Relaxed) != 0).count();
    // SAFETY: zeroes are a valid value, and the pointer is to a live local.
    let resident_kib = unsafe {
        let mut usage: libc::rusage = mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &raw mut usage);
        usage.ru_maxrss
    };
    taken as i64 * resident_kib < MAX_KIB
}

/// Copies this process into a free slot, if it can.
fn is_the_copy(board: &Shared, moment: Moment) -> bool {
    let free = board.checkpoints.iter().find(|slot| slot.pid.load(Relaxed) == 0);
    let Some((slot, place)) = free.zip(board.place(moment)) else { return false };
    slot.set_place(place);
    // Linux fills in the slot, so that no death can leave a copy that the server does not know of.
    let flags = libc::CLONE_PARENT | libc::CLONE_PARENT_SETTID | libc::SIGCHLD;
    // SAFETY: there is no other thread, and the slot outlives the call. glibc's `fork` would look
    // for the calling simulated thread among its own.
    let pid = unsafe { libc::syscall(libc::SYS_clone, flags as usize, 0, slot.pid.as_ptr(), 0, 0) };
    matches!(checked(pid as libc::c_int), Ok(0))
}

/// For the server: makes a checkpoint the run.
pub(super) fn wake(slot: &Slot) -> io::Result<Pid> {
    let pid = Pid::from_raw(slot.pid.swap(0, Relaxed)).ok_or(io::ErrorKind::NotFound)?;
    Ok(kill_process(pid, WAKE).map(|()| pid)?)
}

/// For the server: ends a checkpoint, if the slot has one.
pub(super) fn end(slot: &Slot) -> io::Result<()> {
    let Some(pid) = Pid::from_raw(slot.pid.swap(0, Relaxed)) else { return Ok(()) };
    kill_process(pid, Signal::KILL)?;
    reap(pid).map(drop)
}
