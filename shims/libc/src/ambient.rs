//! What the doors do differently in the ambient simulation, which is open to the real machine.
//!
//! Its threads share descriptors with real threads and with child processes, so what they open
//! is real. A real call that would block is made aside, so that the other threads go on.
//! [`door!`](crate::real::door) consults the two tables here, by the door's name.

use std::cell::Cell;
use std::ffi::{c_int, c_short};
use std::time::Duration;

use libc::{POLLIN, POLLOUT, id_t, idtype_t, nfds_t, pid_t, pollfd, rusage, siginfo_t};
use sim_kernel::{ambient, cpu, is_callable, outside, thread};

use crate::ipc::real_file_type;
use crate::real::{door, errno, set_errno};

/// Whether this call goes to glibc although its caller is simulated.
macro_rules! is_left_real {
    (socket $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (socketpair $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (pipe $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (pipe2 $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (eventfd $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (timerfd_create $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (epoll_create $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (epoll_create1 $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };

    (getaddrinfo $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (getnameinfo $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (getifaddrs $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (if_nametoindex $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (if_indextoname $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (gethostname $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (uname $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };

    (getpid) => { sim_kernel::ambient::is_on_machine() };
    (getppid) => { sim_kernel::ambient::is_on_machine() };
    (fork) => { sim_kernel::ambient::is_on_machine() };
    (system $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (posix_spawn $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (posix_spawnp $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (posix_spawn_file_actions_adddup2 $($_:ident)*) => { sim_kernel::ambient::is_on_machine() };
    (kill $target:ident $_:ident) => { $crate::ambient::is_other_process($target) };
    (killpg $target:ident $_:ident) => { $crate::ambient::is_other_process($target) };

    // Every process has the same seed, and their temporary names must not collide.
    (getrandom $($_:ident)*) => { sim_kernel::ambient::is_current() };

    (select $($_:ident)*) => { sim_kernel::ambient::is_current() };
    (pselect $($_:ident)*) => { sim_kernel::ambient::is_current() };
    (poll $entries:ident $count:ident $($_:ident)*) => {
        // SAFETY: the caller gives that many entries.
        unsafe { $crate::ambient::are_all_real($entries, $count) }
    };
    (ppoll $($argument:ident)*) => { $crate::ambient::is_left_real!(poll $($argument)*) };
    (__poll_chk $($argument:ident)*) => { $crate::ambient::is_left_real!(poll $($argument)*) };

    ($($_:ident)*) => { false };
}
pub(crate) use is_left_real;

/// Makes the real `$call`, which is to the function named before its arguments.
macro_rules! pass {
    (@ $call:expr, $may_block:expr) => {
        if $crate::ambient::can_wait() && $may_block {
            $crate::ambient::aside(|| $call)
        } else {
            $call
        }
    };
    (@in $call:expr, $fd:expr, $flags:expr) => {
        $crate::ambient::pass!(@ $call, $crate::ambient::input_may_block($fd, $flags))
    };
    (@out $call:expr, $fd:expr, $length:expr) => {
        $crate::ambient::pass!(@ $call, $crate::ambient::output_may_block($fd, $length))
    };

    ($call:expr; read $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; readv $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; __read_chk $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; eventfd_read $fd:ident $_:ident) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; accept $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; accept4 $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@in $call, $fd, 0) };
    ($call:expr; recv $fd:ident $_buffer:ident $_length:ident $flags:ident $($_:ident)*) => {
        $crate::ambient::pass!(@in $call, $fd, $flags)
    };
    ($call:expr; recvfrom $($argument:ident)*) => {
        $crate::ambient::pass!($call; recv $($argument)*)
    };
    ($call:expr; __recv_chk $fd:ident $_buffer:ident $($argument:ident)*) => {
        $crate::ambient::pass!($call; recv $fd $($argument)*)
    };
    ($call:expr; __recvfrom_chk $($argument:ident)*) => {
        $crate::ambient::pass!($call; __recv_chk $($argument)*)
    };
    ($call:expr; recvmsg $fd:ident $_:ident $flags:ident) => {
        $crate::ambient::pass!(@in $call, $fd, $flags)
    };
    ($call:expr; recvmmsg $fd:ident $($_:ident)*) => {
        $crate::ambient::pass!(@in $call, $fd, libc::MSG_WAITALL)
    };

    ($call:expr; write $fd:ident $_buffer:ident $length:ident $($_:ident)*) => {
        $crate::ambient::pass!(@out $call, $fd, Some($length))
    };
    ($call:expr; send $($argument:ident)*) => { $crate::ambient::pass!($call; write $($argument)*) };
    ($call:expr; sendto $($argument:ident)*) => { $crate::ambient::pass!($call; write $($argument)*) };
    ($call:expr; writev $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };
    ($call:expr; sendmsg $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };
    ($call:expr; sendmmsg $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };
    ($call:expr; sendfile $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };
    ($call:expr; sendfile64 $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };
    ($call:expr; connect $fd:ident $($_:ident)*) => { $crate::ambient::pass!(@out $call, $fd, None) };

    ($call:expr; poll $_entries:ident $_count:ident $millis:ident $($_:ident)*) => {
        $crate::ambient::pass!(@ $call, $crate::ambient::poll_may_block($millis))
    };
    ($call:expr; __poll_chk $($argument:ident)*) => {
        $crate::ambient::pass!($call; poll $($argument)*)
    };
    ($call:expr; epoll_wait $_set:ident $($argument:ident)*) => {
        $crate::ambient::pass!($call; poll $($argument)*)
    };
    ($call:expr; epoll_pwait $_set:ident $($argument:ident)*) => {
        $crate::ambient::pass!($call; poll $($argument)*)
    };
    ($call:expr; ppoll $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; select $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; pselect $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; splice $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; getaddrinfo $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; getnameinfo $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; flock $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };
    ($call:expr; system $($_:ident)*) => { $crate::ambient::pass!(@ $call, true) };

    ($call:expr; $($_:ident)*) => { $call };
}
pub(crate) use pass;

door! {
    fn waitpid(child: pid_t, status: *mut c_int, options: c_int) -> pid_t where (can_wait()) {
        // SAFETY: the caller meant to call this very function.
        aside(|| unsafe { waitpid::real(child, status, options) })
    }

    fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t
    where (can_wait()) {
        // SAFETY: the caller meant to call this very function.
        aside(|| unsafe { wait4::real(child, status, options, usage) })
    }

    fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int
    where (can_wait()) {
        // SAFETY: the caller meant to call this very function.
        aside(|| unsafe { waitid::real(kind, id, info, options) })
    }
}

/// Whether the caller is a thread of the ambient simulation, and so can block in it.
#[inline]
pub(crate) fn can_wait() -> bool {
    ambient::is_current() && is_callable() && thread::current().get() != 0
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

pub(crate) fn is_other_process(target: pid_t) -> bool {
    ambient::is_on_machine() && ![0, std::process::id()].contains(&target.unsigned_abs())
}

/// # Safety
///
/// `entries` must hold `count` entries.
pub(crate) unsafe fn are_all_real(entries: *const pollfd, count: nfds_t) -> bool {
    // SAFETY: as the caller promises.
    let is_real = |index| !sim_os::fd::is_simulated(unsafe { (*entries.add(index)).fd });
    ambient::is_current() && !entries.is_null() && (0..count as usize).all(is_real)
}

pub(crate) fn input_may_block(fd: c_int, flags: c_int) -> bool {
    is_blocking_stream(fd)
        && flags & libc::MSG_DONTWAIT == 0
        && (flags & libc::MSG_WAITALL != 0 || !is_ready(fd, POLLIN))
}

/// A stream that is ready takes `PIPE_BUF` bytes at least. The standard streams are written at
/// once, as they are in any simulation.
pub(crate) fn output_may_block(fd: c_int, length: Option<usize>) -> bool {
    let fits = || length.is_some_and(|length| length <= libc::PIPE_BUF) && is_ready(fd, POLLOUT);
    fd > libc::STDERR_FILENO && is_blocking_stream(fd) && !fits()
}

pub(crate) fn poll_may_block(millis: c_int) -> bool {
    take_a_moment();
    millis != 0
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
