//! The bridge to the real machine, which the ambient simulation has and no other.
//!
//! Its threads share descriptors with real threads and with child processes, so what they open
//! is real. A real call that would block is made aside, so that the other threads go on.

use std::cell::Cell;
use std::ffi::{c_int, c_long, c_short};
use std::time::Duration;

use libc::{POLLIN, POLLOUT, pollfd};
use sim_kernel::{ambient, cpu, is_callable, outside, thread};
use sim_os::fd::is_simulated;
use sim_os::syscall::{Refusal, Rule, real_file_type, rule};

use crate::real::{errno, set_errno};

pub(crate) use ambient::{is_current as exists, is_on_machine as is_open};

/// Whether this system call goes to the real kernel although its caller is simulated.
///
/// # Safety
///
/// The arguments are what the call requires.
#[inline]
pub(crate) unsafe fn takes(number: c_long, [a, b, ..]: [usize; 6]) -> bool {
    if !exists() {
        return false;
    }
    match newest_form(number) {
        libc::SYS_socket | libc::SYS_socketpair | libc::SYS_pipe2 | libc::SYS_eventfd2 => is_open(),
        libc::SYS_timerfd_create | libc::SYS_epoll_create1 | libc::SYS_pidfd_open => is_open(),
        libc::SYS_uname | libc::SYS_sysinfo | libc::SYS_getpid | libc::SYS_getppid => is_open(),
        libc::SYS_pidfd_send_signal | libc::SYS_close_range => is_open(),
        libc::SYS_getpgid | libc::SYS_getsid | libc::SYS_prlimit64 => is_open(),
        libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_setpgid | libc::SYS_setsid => is_open(),
        libc::SYS_kill | libc::SYS_tgkill => {
            is_open() && ![0, std::process::id()].contains(&(a as c_int).unsigned_abs())
        }
        // Every process has the same seed, and their temporary names must not collide.
        libc::SYS_getrandom | libc::SYS_pselect6 => true,
        libc::SYS_fcntl => !is_simulated(a as c_int),
        libc::SYS_ppoll => {
            // SAFETY: the caller gives that many entries.
            let fd = |index| unsafe { (*(a as *const pollfd).add(index)).fd };
            a != 0 && b != 0 && !(0..b as u32 as usize).map(fd).any(is_simulated)
        }
        _ => {
            let refused =
                matches!(rule(number), Rule::Refused(Refusal::Unsupported | Refusal::Forbidden));
            let sets_the_clock = matches!(number, libc::SYS_clock_settime | libc::SYS_settimeofday);
            refused && !sets_the_clock && is_open()
        }
    }
}

/// The arguments of a call that the bridge has not taken. Its threads know their process by the
/// real id, which means nothing in the simulation. There 0 means the caller's.
#[inline]
pub(crate) fn translated(number: c_long, mut arguments: [usize; 6]) -> [usize; 6] {
    if matches!(number, libc::SYS_kill | libc::SYS_tgkill) && is_open() {
        arguments[0] = 0;
    }
    arguments
}

/// Whether the real kernel may keep the caller waiting while other simulated threads could run.
///
/// # Safety
///
/// The arguments are what the call requires.
#[inline]
pub(crate) unsafe fn may_block(number: c_long, [a, _, c, d, ..]: [usize; 6]) -> bool {
    let fd = a as c_int;
    can_wait()
        && match newest_form(number) {
            libc::SYS_read | libc::SYS_readv | libc::SYS_accept | libc::SYS_accept4 => {
                input_may_block(fd, 0)
            }
            libc::SYS_recvfrom => input_may_block(fd, d as c_int),
            libc::SYS_recvmsg => input_may_block(fd, c as c_int),
            libc::SYS_recvmmsg => input_may_block(fd, libc::MSG_WAITALL),
            libc::SYS_write | libc::SYS_sendto => output_may_block(fd, c),
            libc::SYS_writev | libc::SYS_sendmsg | libc::SYS_sendmmsg => output_may_block(fd, !0),
            libc::SYS_sendfile | libc::SYS_connect => output_may_block(fd, !0),
            libc::SYS_epoll_pwait => poll_may_block(d as c_int == 0),
            libc::SYS_ppoll if number != libc::SYS_ppoll => poll_may_block(c as c_int == 0),
            libc::SYS_ppoll => {
                // SAFETY: the caller gives a timeout or null.
                poll_may_block(unsafe { (c as *const [i64; 2]).as_ref() } == Some(&[0; 2]))
            }
            libc::SYS_pselect6 | libc::SYS_splice | libc::SYS_flock => true,
            libc::SYS_wait4 | libc::SYS_waitid => true,
            _ => false,
        }
}

fn newest_form(number: c_long) -> c_long {
    #[cfg(target_arch = "x86_64")]
    match number {
        libc::SYS_pipe => return libc::SYS_pipe2,
        libc::SYS_eventfd => return libc::SYS_eventfd2,
        libc::SYS_epoll_create => return libc::SYS_epoll_create1,
        libc::SYS_epoll_wait => return libc::SYS_epoll_pwait,
        libc::SYS_poll => return libc::SYS_ppoll,
        libc::SYS_select => return libc::SYS_pselect6,
        _ => {}
    }
    number
}

/// Whether the caller is a thread of the ambient simulation, and so can block in it.
#[inline(always)]
pub(crate) fn can_wait() -> bool {
    exists() && is_callable() && thread::current().get() != 0
}

/// Makes a real call on another thread, and brings back its `errno`.
pub(crate) fn aside<R>(call: impl FnOnce() -> R) -> R {
    struct Lent<T>(T);
    // SAFETY: it holds the arguments or the result of a C function, whose caller waits meanwhile.
    unsafe impl<T> Send for Lent<T> {}

    let call = Lent(call);
    let (Lent(result), code) = ambient::aside(move || {
        let call = call;
        (Lent(call.0()), errno())
    });
    set_errno(code);
    result
}

fn input_may_block(fd: c_int, flags: c_int) -> bool {
    is_blocking_stream(fd)
        && flags & libc::MSG_DONTWAIT == 0
        && (flags & libc::MSG_WAITALL != 0 || !is_ready(fd, POLLIN))
}

/// A stream that is ready takes `PIPE_BUF` bytes at least. The standard streams are written at
/// once, as they are in any simulation.
fn output_may_block(fd: c_int, length: usize) -> bool {
    let fits = || length <= libc::PIPE_BUF && is_ready(fd, POLLOUT);
    fd > libc::STDERR_FILENO && is_blocking_stream(fd) && !fits()
}

fn poll_may_block(is_instant: bool) -> bool {
    take_a_moment();
    !is_instant
}

fn is_blocking_stream(fd: c_int) -> bool {
    take_a_moment();
    // SAFETY: this command takes no argument.
    let is_blocking = outside(|| unsafe { libc::fcntl(fd, libc::F_GETFL) }) & libc::O_NONBLOCK == 0;
    is_blocking && !matches!(real_file_type(fd), Some(libc::S_IFREG | libc::S_IFDIR))
}

/// Threads are not preempted, so a loop that retries a call has to let the others run.
fn take_a_moment() {
    const CALLS_IN_A_TURN: u8 = 16;
    thread_local!(static CALLS: Cell<u8> = const { Cell::new(0) });
    cpu::charge(Duration::from_micros(2));
    CALLS.set((CALLS.get() + 1) % CALLS_IN_A_TURN);
    if CALLS.get() == 0 {
        thread::yield_now();
    }
}

fn is_ready(fd: c_int, events: c_short) -> bool {
    let mut entry = pollfd { fd, events, revents: 0 };
    // SAFETY: `entry` is an array of one.
    outside(|| unsafe { libc::poll(&raw mut entry, 1, 0) }) > 0
}
