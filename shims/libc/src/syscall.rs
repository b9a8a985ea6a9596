//! `syscall`, by which programs reach what glibc has no function for, or once had none.

use std::ffi::c_long;

use sim_kernel::{ambient, cpu, is_callable};

use crate::futex::futex;
use crate::real::{real, refuse, unsupported};

pub(crate) type Arguments = [c_long; 6];

real! {
    fn syscall(
        n: c_long,
        a: c_long,
        b: c_long,
        c: c_long,
        d: c_long,
        e: c_long,
        f: c_long,
    ) -> c_long;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: c_long,
    b: c_long,
    c: c_long,
    d: c_long,
    e: c_long,
    f: c_long,
) -> c_long {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: the caller gives the arguments that the system call requires.
    unsafe {
        match number {
            _ if is_callable() => cpu::uncharged(|| simulate(number, arguments)),
            libc::SYS_futex => futex(arguments),
            libc::SYS_getrandom if crate::entropy::must_repeat() => {
                libc::getrandom(a as _, b as _, c as _) as _
            }
            _ => real_syscall(number, arguments),
        }
    }
}

pub(crate) unsafe fn real_syscall(number: c_long, [a, b, c, d, e, f]: Arguments) -> c_long {
    // SAFETY: the caller gives the arguments that the system call requires.
    unsafe { syscall::real(number, a, b, c, d, e, f) }
}

unsafe fn simulate(number: c_long, arguments: Arguments) -> c_long {
    let [a, b, c, d, ..] = arguments;
    // SAFETY: the caller gives the arguments that the system call requires.
    unsafe {
        match number {
            libc::SYS_futex => futex(arguments),
            libc::SYS_clock_nanosleep => {
                match libc::clock_nanosleep(a as _, b as _, c as _, d as _) {
                    0 => 0,
                    code => refuse(code),
                }
            }
            libc::SYS_sched_getaffinity => match libc::sched_getaffinity(a as _, b as _, c as _) {
                0 => b,
                failed => failed.into(),
            },
            libc::SYS_pidfd_open if ambient::is_on_machine() => real_syscall(number, arguments),
            // Callers expect an older Linux to lack these, and fall back on what is simulated.
            libc::SYS_io_uring_setup
            | libc::SYS_io_setup
            | libc::SYS_futex_waitv
            | libc::SYS_epoll_pwait2
            | libc::SYS_openat2
            | libc::SYS_pidfd_open
            | libc::SYS_clone3 => refuse(libc::ENOSYS),
            // Unlike the C function, this gives the length.
            libc::SYS_getcwd if libc::getcwd(a as _, b as _).is_null() => -1,
            libc::SYS_getcwd => libc::strlen(a as _) as c_long + 1,
            libc::SYS_clone => unsupported("clone"),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_fork | libc::SYS_vfork => unsupported("fork"),
            _ => by_name(number, arguments)
                .or_else(|| crate::fs::by_number(number, arguments))
                .unwrap_or_else(|| real_syscall(number, arguments)),
        }
    }
}

/// Makes a system call through the C function of the same meaning, and so through its door.
unsafe fn by_name(number: c_long, [a, b, c, d, e, f]: Arguments) -> Option<c_long> {
    // A variadic argument comes after a semicolon.
    macro_rules! route {
        ($($number:ident => $function:ident($($argument:ident),* $(; $extra:ident)?),)*) => {
            match number {
                $(libc::$number => {
                    // SAFETY: the function takes the arguments of the system call.
                    let result = unsafe { libc::$function($($argument as _),* $(, $extra)?) };
                    return Some(result as c_long);
                })*
                _ => {}
            }
        };
    }
    route! {
        SYS_clock_gettime => clock_gettime(a, b),
        SYS_clock_getres => clock_getres(a, b),
        SYS_clock_settime => clock_settime(a, b),
        SYS_gettimeofday => gettimeofday(a, b),
        SYS_nanosleep => nanosleep(a, b),
        SYS_settimeofday => settimeofday(a, b),
        SYS_getrusage => getrusage(a, b),
        SYS_getrandom => getrandom(a, b, c),
        SYS_getpid => getpid(),
        SYS_getppid => getppid(),
        SYS_gettid => gettid(),
        SYS_uname => uname(a),
        SYS_kill => kill(a, b),
        SYS_tgkill => kill(a, c),
        SYS_execve => execve(a, b, c),
        SYS_sched_yield => sched_yield(),
        SYS_sched_setaffinity => sched_setaffinity(a, b, c),
        SYS_epoll_create1 => epoll_create1(a),
        SYS_epoll_ctl => epoll_ctl(a, b, c, d),
        SYS_epoll_pwait => epoll_pwait(a, b, c, d, e),
        SYS_ppoll => ppoll(a, b, c, d),
        SYS_eventfd2 => eventfd(a, b),
        SYS_pipe2 => pipe2(a, b),
        SYS_timerfd_create => timerfd_create(a, b),
        SYS_timerfd_settime => timerfd_settime(a, b, c, d),
        SYS_timerfd_gettime => timerfd_gettime(a, b),
        SYS_fcntl => fcntl(a, b; c),
        SYS_ioctl => ioctl(a, b; c),
        SYS_read => read(a, b, c),
        SYS_write => write(a, b, c),
        SYS_readv => readv(a, b, c),
        SYS_writev => writev(a, b, c),
        SYS_close => close(a),
        SYS_dup => dup(a),
        SYS_dup3 => dup3(a, b, c),
        SYS_splice => splice(a, b, c, d, e, f),
        SYS_socket => socket(a, b, c),
        SYS_socketpair => socketpair(a, b, c, d),
        SYS_bind => bind(a, b, c),
        SYS_listen => listen(a, b),
        SYS_accept => accept(a, b, c),
        SYS_accept4 => accept4(a, b, c, d),
        SYS_connect => connect(a, b, c),
        SYS_shutdown => shutdown(a, b),
        SYS_getsockname => getsockname(a, b, c),
        SYS_getpeername => getpeername(a, b, c),
        SYS_getsockopt => getsockopt(a, b, c, d, e),
        SYS_setsockopt => setsockopt(a, b, c, d, e),
        SYS_sendto => sendto(a, b, c, d, e, f),
        SYS_recvfrom => recvfrom(a, b, c, d, e, f),
        SYS_sendmsg => sendmsg(a, b, c),
        SYS_recvmsg => recvmsg(a, b, c),
        SYS_sendmmsg => sendmmsg(a, b, c, d),
        SYS_recvmmsg => recvmmsg(a, b, c, d, e),
    }
    #[cfg(target_arch = "x86_64")]
    route! {
        SYS_time => time(a),
        SYS_poll => poll(a, b, c),
        SYS_select => select(a, b, c, d, e),
        SYS_epoll_create => epoll_create(a),
        SYS_epoll_wait => epoll_wait(a, b, c, d),
        SYS_pipe => pipe(a),
        SYS_dup2 => dup2(a, b),
        SYS_sendfile => sendfile(a, b, c, d),
    }
    None
}
