//! What becomes of each system call.

#[cfg(target_arch = "x86_64")]
use libc::{AT_FDCWD, AT_REMOVEDIR};
use libc::{AT_SYMLINK_NOFOLLOW, c_int, c_long};

use super::caller::{Answer, Caller, Outcome, Word};
use super::fs::{attributes, data, inotify, memory, names, open, stat};
use super::net::{options, transfer};
use super::{family, futex, io, ipc, machine, net, poll, process, signal, time, timers};

/// What becomes of one system call.
#[derive(Clone, Copy)]
pub enum Rule {
    /// A handler serves it. That may still find that it concerns a real file, and pass it through.
    Emulated(fn(Caller<'_>, &[usize; 6]) -> Outcome),
    /// The real kernel makes it: it concerns only the caller's memory, or who the user is.
    Passed,
    /// Nobody makes it.
    Refused(Refusal),
}

/// How a call is refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// `ENOSYS`, as from a Linux that lacks it. Callers expect that, and fall back on another.
    Absent,
    /// `EPERM`, as in a container without privileges.
    Forbidden,
    /// It fails the run, since no answer would be true.
    Unsupported,
}

/// The rule for `number`. One that is obsolete, or newer than the table, is absent.
#[inline(always)]
pub fn rule(number: c_long) -> Rule {
    look_up(number).map_or(Rule::Refused(Refusal::Absent), |(_, rule)| rule)
}

/// What Linux calls `number`, if the table has it.
pub fn name(number: c_long) -> Option<&'static str> {
    look_up(number).map(|(name, _)| &name["SYS_".len()..])
}

#[inline]
fn look_up(number: c_long) -> Option<(&'static str, Rule)> {
    cfg_select! {
        target_arch = "x86_64" => { everywhere(number).or_else(|| on_x86_64(number)) }
        _ => { everywhere(number) }
    }
}

/// How many descriptors the call needs. Linux takes their numbers before it does anything else, so
/// a connection that `accept` has no number for stays in the queue.
#[inline]
#[allow(non_upper_case_globals)]
pub(super) fn descriptors_made(
    caller: Caller<'_>,
    number: c_long,
    &[a, b, ..]: &[usize; 6],
) -> u64 {
    use libc::*;
    let is_served = || caller.serves(a as c_int).into();
    match number {
        SYS_socketpair | SYS_pipe2 => 2,
        SYS_socket | SYS_openat | SYS_epoll_create1 | SYS_eventfd2 | SYS_timerfd_create => 1,
        SYS_inotify_init1 | SYS_memfd_create | SYS_pidfd_open => 1,
        SYS_signalfd4 => (a as c_int == -1).into(),
        SYS_accept | SYS_accept4 | SYS_dup => is_served(),
        SYS_fcntl if matches!(b as c_int, F_DUPFD | F_DUPFD_CLOEXEC) => is_served(),
        #[cfg(target_arch = "x86_64")]
        SYS_pipe => 2,
        #[cfg(target_arch = "x86_64")]
        SYS_open | SYS_creat | SYS_epoll_create | SYS_eventfd | SYS_inotify_init => 1,
        _ => 0,
    }
}

/// Whether an `EPIPE` from this call comes with a `SIGPIPE`.
pub(super) fn raises_sigpipe(number: c_long, &[_, _, c, d, ..]: &[usize; 6]) -> bool {
    match number {
        libc::SYS_sendto | libc::SYS_sendmmsg => d as c_int & libc::MSG_NOSIGNAL == 0,
        libc::SYS_sendmsg => c as c_int & libc::MSG_NOSIGNAL == 0,
        _ => matches!(number, libc::SYS_write | libc::SYS_writev | libc::SYS_sendfile),
    }
}

/// An argument that a call lacks, and its newer form has.
const NONE: Word = Word { value: 0, position: usize::MAX };

macro_rules! table {
    (
        fn $table:ident $words:tt;
        emulated { $($($emulated:ident)|+ => $handler:path[$($argument:expr),*],)* }
        passed { $($passed:ident)* }
        $($refusal:ident { $($refused:ident)* })*
    ) => {
        #[allow(unused_variables, clippy::useless_conversion)]
        fn $table(number: c_long) -> Option<(&'static str, Rule)> {
            Some(match number {
                $($(libc::$emulated)|+ => {
                    let handler = |caller: Caller<'_>, values: &[usize; 6]| {
                        let $words = Word::all(values);
                        $handler(caller $(, From::from($argument))*).map(Answer::word)
                    };
                    let name = match number {
                        $(libc::$emulated => stringify!($emulated),)+
                        _ => unreachable!(),
                    };
                    (name, Rule::Emulated(handler))
                })*
                $(libc::$passed => (stringify!($passed), Rule::Passed),)*
                $($(libc::$refused => (stringify!($refused), Rule::Refused(Refusal::$refusal)),)*)*
                _ => return None,
            })
        }
    };
}

table! {
    fn everywhere[a, b, c, d, e, f];
    emulated {
        SYS_read => io::read[a, b, c],
        SYS_readv => io::readv[a, b, c],
        SYS_write => io::write[a, b, c],
        SYS_writev => io::writev[a, b, c],
        SYS_close => io::close[a],
        SYS_close_range => io::close_range[a, b, c],
        SYS_dup => io::dup[a],
        SYS_dup3 => io::dup3[a, b, c],
        SYS_fcntl => io::fcntl[a, b, c],
        SYS_ioctl => io::ioctl[a, b, c],
        SYS_sendfile => io::sendfile[a, b, c, d],
        SYS_splice => io::splice[a, c],
        SYS_tee => io::splice[a, b],
        SYS_vmsplice => io::splice[a, a],

        SYS_ppoll => poll::ppoll[a, b, c, d],
        SYS_pselect6 => poll::pselect6[a, b, c, d, e, f],
        SYS_epoll_create1 => ipc::epoll_create1[a],
        SYS_epoll_ctl => ipc::epoll_ctl[a, b, c, d],
        SYS_epoll_pwait => ipc::epoll_wait[a, b, c, d, e],
        SYS_eventfd2 => ipc::eventfd2[a, b],
        SYS_pipe2 => ipc::pipe2[a, b],
        SYS_timerfd_create => ipc::timerfd_create[a, b],
        SYS_timerfd_gettime => ipc::timerfd_gettime[a, b],
        SYS_timerfd_settime => ipc::timerfd_settime[a, b, c, d],
        SYS_futex => futex::futex[a, b, c, d, f],

        SYS_clock_getres => time::clock_getres[a, b],
        SYS_clock_gettime => time::clock_gettime[a, b],
        SYS_clock_nanosleep => time::clock_nanosleep[a, b, c, d],
        SYS_nanosleep => time::clock_nanosleep[libc::CLOCK_MONOTONIC, NONE, a, b],
        SYS_gettimeofday => time::gettimeofday[a, b],
        SYS_getrusage => time::getrusage[a, b],
        SYS_times => time::times[a],

        SYS_getpid => process::getpid[],
        SYS_getppid => process::getppid[],
        SYS_gettid => process::gettid[],
        SYS_getpgid => family::getpgid[a],
        SYS_setpgid => family::setpgid[a, b],
        SYS_getsid => family::getsid[a],
        SYS_setsid => family::setsid[],
        SYS_wait4 => family::wait4[a, b, c, d],
        SYS_waitid => family::waitid[a, b, c, d, e],
        SYS_pidfd_open => family::pidfd_open[a, b],
        SYS_pidfd_send_signal => family::pidfd_send_signal[a, b],
        SYS_exit_group => process::exit_group[a],
        SYS_prlimit64 => process::prlimit[a, b, c, d],
        SYS_getcpu => machine::getcpu[a, b],
        SYS_getrandom => machine::getrandom[a, b, c],
        SYS_sched_getaffinity => machine::sched_getaffinity[b, c],
        SYS_sched_setaffinity | SYS_setpriority | SYS_ioprio_get | SYS_ioprio_set
            | SYS_sched_getscheduler => machine::ignore[],
        SYS_getpriority => machine::getpriority[],
        SYS_sched_getparam => machine::sched_getparam[b],
        SYS_sched_yield => machine::sched_yield[],
        SYS_sysinfo => machine::sysinfo[a],
        SYS_uname => machine::uname[a],

        SYS_kill => signal::kill[a, b],
        SYS_tkill => signal::tgkill[NONE, a, b],
        SYS_tgkill => signal::tgkill[a, b, c],
        SYS_rt_sigqueueinfo => signal::sigqueueinfo[a, NONE, b, c],
        SYS_rt_tgsigqueueinfo => signal::sigqueueinfo[a, b, c, d],
        SYS_rt_sigaction => signal::sigaction[a, b, c],
        SYS_rt_sigprocmask => signal::sigprocmask[a, b, c],
        SYS_rt_sigpending => signal::sigpending[a],
        SYS_rt_sigsuspend => signal::sigsuspend[a],
        SYS_rt_sigtimedwait => signal::sigtimedwait[a, b, c],
        SYS_sigaltstack => signal::sigaltstack[a, b],
        SYS_signalfd4 => signal::signalfd[a, b, d],
        SYS_getitimer => timers::getitimer[a, b],
        SYS_setitimer => timers::setitimer[a, b, c],
        SYS_timer_create => timers::timer_create[a, b, c],
        SYS_timer_settime => timers::timer_settime[a, b, c, d],
        SYS_timer_gettime => timers::timer_gettime[a, b],
        SYS_timer_getoverrun => timers::timer_getoverrun[a],
        SYS_timer_delete => timers::timer_delete[a],

        SYS_socket => net::socket[a, b, c],
        SYS_socketpair => net::socketpair[a, b, c, d],
        SYS_bind => net::bind[a, b, c],
        SYS_listen => net::listen[a, b],
        SYS_accept => net::accept4[a, b, c, NONE],
        SYS_accept4 => net::accept4[a, b, c, d],
        SYS_connect => net::connect[a, b, c],
        SYS_shutdown => net::shutdown[a, b],
        SYS_getsockname => net::getsockname[a, b, c],
        SYS_getpeername => net::getpeername[a, b, c],
        SYS_getsockopt => options::getsockopt[a, (c_int::from(b), c_int::from(c)), d, e],
        SYS_setsockopt => options::setsockopt[a, (c_int::from(b), c_int::from(c)), d, e],
        SYS_sendto => transfer::sendto[a, b, c, d, e, f],
        SYS_sendmsg => transfer::sendmsg[a, b, c],
        SYS_sendmmsg => transfer::sendmmsg[a, b, c, d],
        SYS_recvfrom => transfer::recvfrom[a, b, c, d, e, f],
        SYS_recvmsg => transfer::recvmsg[a, b, c],
        SYS_recvmmsg => transfer::recvmmsg[a, b, c, d, e],

        SYS_openat => open::openat[a, b, c, d],
        SYS_umask => open::umask[a],
        SYS_getdents64 => open::getdents64[a, b, c],
        SYS_inotify_init1 => inotify::init[a],
        SYS_inotify_add_watch => inotify::add_watch[a, b, c],
        SYS_inotify_rm_watch => inotify::remove_watch[a, b],
        SYS_mmap => memory::mmap[a, b, c, d, e, f],
        SYS_munmap => memory::munmap[a, b],
        SYS_mremap => memory::mremap[a, b, c, d, e],
        SYS_mprotect => memory::mprotect[a, b, c],
        SYS_msync => memory::msync[a, b, c],
        SYS_memfd_create => memory::memfd_create[b],
        SYS_pread64 => data::pread[a, b, c, d],
        SYS_preadv => data::preadv[a, b, c, d],
        SYS_preadv2 => data::preadv2[a, b, c, d],
        SYS_pwrite64 => data::pwrite[a, b, c, d],
        SYS_pwritev => data::pwritev[a, b, c, d],
        SYS_pwritev2 => data::pwritev2[a, b, c, d, f],
        SYS_copy_file_range => data::copy_file_range[a, b, c, d, e, f],
        SYS_lseek => data::lseek[a, b, c],
        SYS_truncate => data::truncate[a, b],
        SYS_ftruncate => data::ftruncate[a, b],
        SYS_fallocate => data::fallocate[a, b, c, d],
        SYS_fadvise64 => data::fadvise[a],
        SYS_readahead => data::readahead[a],
        SYS_fsync | SYS_fdatasync => data::fsync[a],
        SYS_sync => data::sync[],
        SYS_syncfs => data::syncfs[a],
        SYS_flock => data::flock[a, b],
        SYS_mkdirat => names::mkdirat[a, b, c],
        SYS_mknodat => names::mknodat[a, b, c],
        SYS_unlinkat => names::unlinkat[a, b, c],
        SYS_linkat => names::linkat[a, b, c, d, e],
        SYS_symlinkat => names::symlinkat[a, b, c],
        SYS_readlinkat => names::readlinkat[a, b, c, d],
        SYS_renameat2 => names::renameat2[a, b, c, d, e],
        SYS_chdir => names::chdir[a],
        SYS_fchdir => names::fchdir[a],
        SYS_getcwd => names::getcwd[a, b],
        SYS_fstat => stat::fstat[a, b],
        SYS_newfstatat => stat::fstatat[a, b, c, d],
        SYS_statx => stat::statx[a, b, c, e],
        SYS_statfs => stat::statfs[a, b],
        SYS_fstatfs => stat::fstatfs[a, b],
        SYS_faccessat => stat::faccessat[a, b, c, NONE],
        SYS_faccessat2 => stat::faccessat[a, b, c, d],
        SYS_fchmod => attributes::fchmod[a, b],
        SYS_fchmodat => attributes::fchmodat[a, b, c, NONE],
        SYS_fchmodat2 => attributes::fchmodat[a, b, c, d],
        SYS_fchown => attributes::fchown[a, b, c],
        SYS_fchownat => attributes::fchownat[a, b, c, d, e],
        SYS_utimensat => attributes::utimensat[a, b, c, d],
        SYS_getxattr | SYS_listxattr | SYS_removexattr | SYS_setxattr => attributes::xattr[a, NONE],
        SYS_lgetxattr | SYS_llistxattr | SYS_lremovexattr | SYS_lsetxattr =>
            attributes::xattr[a, AT_SYMLINK_NOFOLLOW],
        SYS_fgetxattr | SYS_flistxattr | SYS_fremovexattr | SYS_fsetxattr => attributes::fxattr[a],
    }
    passed {
        SYS_brk SYS_madvise SYS_mincore SYS_mseal
        SYS_mlock SYS_mlock2 SYS_munlock SYS_mlockall SYS_munlockall SYS_membarrier
        SYS_mbind SYS_get_mempolicy SYS_set_mempolicy SYS_set_mempolicy_home_node
        SYS_pkey_alloc SYS_pkey_free SYS_pkey_mprotect
        SYS_set_tid_address SYS_set_robust_list SYS_get_robust_list SYS_rseq SYS_prctl
        SYS_rt_sigreturn SYS_restart_syscall SYS_personality
        SYS_getuid SYS_geteuid SYS_getresuid SYS_getgid SYS_getegid SYS_getresgid SYS_getgroups
        SYS_capget SYS_sched_getattr
        SYS_sched_get_priority_max SYS_sched_get_priority_min SYS_sched_rr_get_interval
    }
    Absent {
        SYS_io_uring_setup SYS_io_uring_enter SYS_io_uring_register SYS_io_setup SYS_io_destroy
        SYS_io_submit SYS_io_cancel SYS_io_getevents SYS_futex_waitv SYS_epoll_pwait2 SYS_openat2
        SYS_clone3 SYS_pidfd_getfd
        SYS_process_madvise SYS_process_mrelease SYS_memfd_secret SYS_userfaultfd SYS_kcmp
        SYS_landlock_create_ruleset SYS_landlock_add_rule SYS_landlock_restrict_self SYS_seccomp
        SYS_add_key SYS_request_key SYS_keyctl SYS_name_to_handle_at SYS_remap_file_pages
        SYS_migrate_pages SYS_move_pages SYS_lookup_dcookie SYS_nfsservctl
    }
    Forbidden {
        SYS_clock_settime SYS_clock_adjtime SYS_settimeofday SYS_adjtimex SYS_sethostname
        SYS_setdomainname SYS_setuid SYS_setreuid SYS_setresuid SYS_setfsuid SYS_setgid SYS_setregid
        SYS_setresgid SYS_setfsgid SYS_setgroups SYS_capset
        SYS_sched_setparam SYS_sched_setscheduler SYS_sched_setattr SYS_chroot SYS_pivot_root
        SYS_mount SYS_umount2 SYS_open_tree SYS_move_mount SYS_mount_setattr SYS_fsopen SYS_fsconfig
        SYS_fsmount SYS_fspick SYS_quotactl SYS_quotactl_fd SYS_swapon SYS_swapoff SYS_acct
        SYS_open_by_handle_at SYS_fanotify_init SYS_fanotify_mark SYS_unshare SYS_setns SYS_reboot
        SYS_kexec_load SYS_kexec_file_load SYS_init_module SYS_finit_module SYS_delete_module
        SYS_syslog SYS_vhangup SYS_bpf SYS_perf_event_open SYS_ptrace SYS_process_vm_readv
        SYS_process_vm_writev
    }
    Unsupported {
        SYS_clone SYS_execve SYS_execveat SYS_exit
        SYS_shmget SYS_shmat SYS_shmctl SYS_shmdt SYS_semget SYS_semop SYS_semtimedop SYS_semctl
        SYS_msgget SYS_msgsnd SYS_msgrcv SYS_msgctl SYS_mq_open SYS_mq_unlink SYS_mq_timedsend
        SYS_mq_timedreceive SYS_mq_notify SYS_mq_getsetattr
    }
}

#[cfg(target_arch = "x86_64")]
table! {
    fn on_x86_64[a, b, c, d, e, f];
    emulated {
        SYS_dup2 => io::dup2[a, b],
        SYS_poll => poll::poll[a, b, c],
        SYS_select => poll::select[a, b, c, d, e],
        SYS_epoll_create => ipc::epoll_create[a],
        SYS_epoll_wait => ipc::epoll_wait[a, b, c, d, NONE],
        SYS_eventfd => ipc::eventfd2[a, NONE],
        SYS_pipe => ipc::pipe2[a, NONE],
        SYS_time => time::time[a],
        SYS_getpgrp => family::getpgid[NONE],
        SYS_getrlimit => process::prlimit[NONE, a, NONE, b],
        SYS_setrlimit => process::prlimit[NONE, a, b, NONE],
        SYS_alarm => timers::alarm[a],
        SYS_signalfd => signal::signalfd[a, b, NONE],
        SYS_pause => signal::pause[],
        SYS_open => open::openat[AT_FDCWD, a, b, c],
        SYS_creat => open::openat[AT_FDCWD, a, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC, b],
        SYS_inotify_init => inotify::init[NONE],
        SYS_sync_file_range => data::sync_file_range[a, b, c],
        SYS_mkdir => names::mkdirat[AT_FDCWD, a, b],
        SYS_mknod => names::mknodat[AT_FDCWD, a, b],
        SYS_unlink => names::unlinkat[AT_FDCWD, a, NONE],
        SYS_rmdir => names::unlinkat[AT_FDCWD, a, AT_REMOVEDIR],
        SYS_link => names::linkat[AT_FDCWD, a, AT_FDCWD, b, NONE],
        SYS_symlink => names::symlinkat[a, AT_FDCWD, b],
        SYS_readlink => names::readlinkat[AT_FDCWD, a, b, c],
        SYS_rename => names::renameat2[AT_FDCWD, a, AT_FDCWD, b, NONE],
        SYS_renameat => names::renameat2[a, b, c, d, NONE],
        SYS_stat => stat::fstatat[AT_FDCWD, a, b, NONE],
        SYS_lstat => stat::fstatat[AT_FDCWD, a, b, AT_SYMLINK_NOFOLLOW],
        SYS_access => stat::faccessat[AT_FDCWD, a, b, NONE],
        SYS_chmod => attributes::fchmodat[AT_FDCWD, a, b, NONE],
        SYS_chown => attributes::fchownat[AT_FDCWD, a, b, c, NONE],
        SYS_lchown => attributes::fchownat[AT_FDCWD, a, b, c, AT_SYMLINK_NOFOLLOW],
        SYS_utimes => attributes::futimesat[AT_FDCWD, a, b],
        SYS_futimesat => attributes::futimesat[a, b, c],
    }
    passed {
        SYS_arch_prctl SYS_set_thread_area SYS_get_thread_area SYS_modify_ldt
    }
    Absent { SYS_getdents SYS_utime SYS_ustat SYS_sysfs SYS_uselib }
    Forbidden { SYS_iopl SYS_ioperm }
    Unsupported { SYS_fork SYS_vfork }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;

    #[test]
    fn every_number_of_linux_6_1_has_a_rule_of_its_own() {
        // Linux itself answers these with ENOSYS.
        let obsolete = [156, 174, 177, 178, 181, 182, 183, 184, 185, 214, 215, 236];
        // `io_pgetevents`, which goes with `io_setup`.
        let unnamed = [333];
        for number in -1..2048 {
            let exists = matches!(number, 0..=334 | 424..=450);
            if exists && !obsolete.contains(&number) && !unnamed.contains(&number) {
                assert!(name(number).is_some(), "{number} has no rule");
            } else if name(number).is_none() {
                assert!(matches!(rule(number), Rule::Refused(Refusal::Absent)), "{number}");
            }
        }
    }

    #[test]
    fn nothing_that_waits_or_reaches_beyond_the_caller_is_passed() {
        let words = "sleep wait time poll select sock fork clone exec kill shm sem msg open random";
        for number in (0..2048).filter(|&number| matches!(rule(number), Rule::Passed)) {
            let name = name(number).unwrap();
            assert!(!words.split(' ').any(|word| name.contains(word)), "{name} is passed");
        }
    }
}
