//! The functions that are one system call each. glibc's functions do not reach each other through
//! doors, so every variant needs one of its own.

use std::ffi::{c_int, c_uint, c_void};

use libc::{AT_EACCESS, AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, O_CREAT, O_TRUNC, O_WRONLY};

use crate::kept;
use crate::real::real;
use crate::syscall::{sys, words};

type I = c_int;
type U = c_uint;
/// `size_t`.
type N = usize;
/// `ssize_t` and `off_t`.
type L = isize;
type P = *mut c_void;

/// With `if`, glibc gets the other calls: those that `_FORTIFY_SOURCE` must stop, for one.
macro_rules! calls {
    (@each [$($name:ident)*] $rest:tt) => { $(calls!(@one $name $rest);)* };
    (@one $name:ident [($($arg:ident: $type:ty),*) $result:ty, $number:ident $words:tt $($when:expr)?]) => {
        real! { fn $name($($arg: $type),*) -> $result; }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($arg: $type),*) -> $result {
            // SAFETY: the function asks as much of its arguments as the system call does.
            unsafe {
                let result = match sim_kernel::is_callable() $(&& $when)? {
                    true => sys!($number $words) as $result,
                    false => $name::real($($arg),*),
                };
                if result as isize == -1 { kept::retry(libc::$number, words! $words) as $result } else { result }
            }
        }
    };
    ($($($name:ident)|+ ($($args:tt)*) -> $result:ty = $number:ident $words:tt $(if $when:expr)?;)*) => {
        $(calls!(@each [$($name)+] [($($args)*) $result, $number $words $($when)?]);)*
    };
}

calls! {
    read(fd: I, out: P, n: N) -> L = SYS_read(fd, out, n);
    __read_chk(fd: I, out: P, n: N, room: N) -> L = SYS_read(fd, out, n) if n <= room;
    readv(fd: I, parts: P, n: I) -> L = SYS_readv(fd, parts, n);
    write(fd: I, bytes: P, n: N) -> L = SYS_write(fd, bytes, n);
    writev(fd: I, parts: P, n: I) -> L = SYS_writev(fd, parts, n);
    close(fd: I) -> I = SYS_close(fd);
    close_range(first: U, last: U, flags: I) -> I = SYS_close_range(first, last, flags);
    dup(fd: I) -> I = SYS_dup(fd);
    dup3(fd: I, to: I, flags: I) -> I = SYS_dup3(fd, to, flags);
    fcntl | fcntl64(fd: I, command: I, word: N) -> I = SYS_fcntl(fd, command, word);
    ioctl(fd: I, request: N, word: N) -> I = SYS_ioctl(fd, request, word);
    sendfile | sendfile64(to: I, from: I, at: P, n: N) -> L = SYS_sendfile(to, from, at, n);
    splice(from: I, at: P, to: I, to_at: P, n: N, flags: U) -> L = SYS_splice(from, at, to, to_at, n, flags);

    epoll_create(size: I) -> I = SYS_epoll_create1(0) if size > 0;
    epoll_create1(flags: I) -> I = SYS_epoll_create1(flags);
    epoll_ctl(set: I, operation: I, fd: I, event: P) -> I = SYS_epoll_ctl(set, operation, fd, event);
    epoll_wait(set: I, out: P, n: I, millis: I) -> I = SYS_epoll_pwait(set, out, n, millis);
    epoll_pwait(set: I, out: P, n: I, millis: I, mask: P) -> I = SYS_epoll_pwait(set, out, n, millis, mask, 8);
    epoll_pwait2(set: I, out: P, n: I, limit: P, mask: P) -> I = SYS_epoll_pwait2(set, out, n, limit, mask, 8);
    eventfd(count: U, flags: I) -> I = SYS_eventfd2(count, flags);
    pipe(ends: P) -> I = SYS_pipe2(ends, 0);
    pipe2(ends: P, flags: I) -> I = SYS_pipe2(ends, flags);
    timerfd_create(clock: I, flags: I) -> I = SYS_timerfd_create(clock, flags);
    timerfd_gettime(fd: I, out: P) -> I = SYS_timerfd_gettime(fd, out);
    timerfd_settime(fd: I, flags: I, new: P, old: P) -> I = SYS_timerfd_settime(fd, flags, new, old);

    clock_getres(clock: I, out: P) -> I = SYS_clock_getres(clock, out);
    clock_settime(clock: I, new: P) -> I = SYS_clock_settime(clock, new);
    gettimeofday(out: P, zone: P) -> I = SYS_gettimeofday(out, zone);
    settimeofday(new: P, zone: P) -> I = SYS_settimeofday(new, zone);
    nanosleep(length: P, left: P) -> I = SYS_nanosleep(length, left);
    getrusage(who: I, out: P) -> I = SYS_getrusage(who, out);
    times(out: P) -> L = SYS_times(out);
    getpid() -> I = SYS_getpid();
    getppid() -> I = SYS_getppid();
    gettid() -> I = SYS_gettid();
    kill(pid: I, signal: I) -> I = SYS_kill(pid, signal);
    killpg(group: I, signal: I) -> I = SYS_kill(-group, signal) if group >= 0;
    tgkill(pid: I, tid: I, signal: I) -> I = SYS_tgkill(pid, tid, signal);
    getpgid(pid: I) -> I = SYS_getpgid(pid);
    getpgrp() -> I = SYS_getpgid(0);
    getsid(pid: I) -> I = SYS_getsid(pid);
    setpgid(pid: I, group: I) -> I = SYS_setpgid(pid, group);
    wait(status: P) -> I = SYS_wait4(-1_i32, status);
    waitpid(child: I, status: P, options: I) -> I = SYS_wait4(child, status, options);
    wait3(status: P, options: I, usage: P) -> I = SYS_wait4(-1_i32, status, options, usage);
    wait4(child: I, status: P, options: I, usage: P) -> I = SYS_wait4(child, status, options, usage);
    waitid(kind: U, id: U, out: P, options: I) -> I = SYS_waitid(kind, id, out, options);
    getrlimit | getrlimit64(which: U, out: P) -> I = SYS_prlimit64(0, which, 0, out);
    setrlimit | setrlimit64(which: U, new: P) -> I = SYS_prlimit64(0, which, new, 0);
    prlimit | prlimit64(pid: I, which: U, new: P, old: P) -> I = SYS_prlimit64(pid, which, new, old);
    sigprocmask(how: I, new: P, old: P) -> I = SYS_rt_sigprocmask(how, new, old, 8);
    sigpending(out: P) -> I = SYS_rt_sigpending(out, 8);
    sigsuspend(mask: P) -> I = SYS_rt_sigsuspend(mask, 8);
    sigwaitinfo(wanted: P, out: P) -> I = SYS_rt_sigtimedwait(wanted, out, 0, 8);
    sigtimedwait(wanted: P, out: P, timeout: P) -> I = SYS_rt_sigtimedwait(wanted, out, timeout, 8);
    sigaltstack(new: P, old: P) -> I = SYS_sigaltstack(new, old);
    signalfd(fd: I, mask: P, flags: I) -> I = SYS_signalfd4(fd, mask, 8, flags);
    getitimer(which: I, out: P) -> I = SYS_getitimer(which, out);
    setitimer(which: I, new: P, old: P) -> I = SYS_setitimer(which, new, old);
    timer_settime(id: P, flags: I, new: P, old: P) -> I = SYS_timer_settime(id, flags, new, old);
    timer_gettime(id: P, out: P) -> I = SYS_timer_gettime(id, out);
    timer_getoverrun(id: P) -> I = SYS_timer_getoverrun(id);
    timer_delete(id: P) -> I = SYS_timer_delete(id);
    sched_setaffinity(thread: I, n: N, cores: P) -> I = SYS_sched_setaffinity(thread, n, cores);
    setpriority(which: I, who: U, niceness: I) -> I = SYS_setpriority(which, who, niceness);
    sched_getscheduler(thread: I) -> I = SYS_sched_getscheduler(thread);
    sched_getparam(thread: I, out: P) -> I = SYS_sched_getparam(thread, out);
    sched_yield() -> I = SYS_sched_yield();
    sysinfo(out: P) -> I = SYS_sysinfo(out);
    uname(out: P) -> I = SYS_uname(out);
    setdomainname(name: P, n: N) -> I = SYS_setdomainname(name, n);
    adjtimex | ntp_adjtime(setting: P) -> I = SYS_adjtimex(setting);
    clock_adjtime(clock: I, setting: P) -> I = SYS_clock_adjtime(clock, setting);
    sched_setscheduler(thread: I, policy: I, priority: P) -> I = SYS_sched_setscheduler(thread, policy, priority);
    chroot(path: P) -> I = SYS_chroot(path);
    mount(from: P, path: P, kind: P, flags: N, data: P) -> I = SYS_mount(from, path, kind, flags, data);
    umount2(path: P, flags: I) -> I = SYS_umount2(path, flags);
    unshare(flags: I) -> I = SYS_unshare(flags);
    setns(fd: I, kind: I) -> I = SYS_setns(fd, kind);
    sethostname(name: P, n: N) -> I = SYS_sethostname(name, n);

    socket(domain: I, kind: I, protocol: I) -> I = SYS_socket(domain, kind, protocol);
    socketpair(domain: I, kind: I, protocol: I, out: P) -> I = SYS_socketpair(domain, kind, protocol, out);
    bind(fd: I, name: P, n: U) -> I = SYS_bind(fd, name, n);
    listen(fd: I, backlog: I) -> I = SYS_listen(fd, backlog);
    connect(fd: I, name: P, n: U) -> I = SYS_connect(fd, name, n);
    accept(fd: I, peer: P, n: P) -> I = SYS_accept(fd, peer, n);
    accept4(fd: I, peer: P, n: P, flags: I) -> I = SYS_accept4(fd, peer, n, flags);
    shutdown(fd: I, how: I) -> I = SYS_shutdown(fd, how);
    getsockname(fd: I, out: P, n: P) -> I = SYS_getsockname(fd, out, n);
    getpeername(fd: I, out: P, n: P) -> I = SYS_getpeername(fd, out, n);
    getsockopt(fd: I, level: I, name: I, out: P, n: P) -> I = SYS_getsockopt(fd, level, name, out, n);
    setsockopt(fd: I, level: I, name: I, new: P, n: U) -> I = SYS_setsockopt(fd, level, name, new, n);
    send(fd: I, bytes: P, n: N, flags: I) -> L = SYS_sendto(fd, bytes, n, flags);
    sendto(fd: I, bytes: P, n: N, flags: I, to: P, size: U) -> L = SYS_sendto(fd, bytes, n, flags, to, size);
    sendmsg(fd: I, message: P, flags: I) -> L = SYS_sendmsg(fd, message, flags);
    sendmmsg(fd: I, messages: P, n: U, flags: I) -> I = SYS_sendmmsg(fd, messages, n, flags);
    recv(fd: I, out: P, n: N, flags: I) -> L = SYS_recvfrom(fd, out, n, flags);
    __recv_chk(fd: I, out: P, n: N, room: N, flags: I) -> L = SYS_recvfrom(fd, out, n, flags) if n <= room;
    recvfrom(fd: I, out: P, n: N, flags: I, from: P, size: P) -> L = SYS_recvfrom(fd, out, n, flags, from, size);
    __recvfrom_chk(fd: I, out: P, n: N, room: N, flags: I, from: P, size: P) -> L =
        SYS_recvfrom(fd, out, n, flags, from, size) if n <= room;
    recvmsg(fd: I, message: P, flags: I) -> L = SYS_recvmsg(fd, message, flags);
    recvmmsg(fd: I, messages: P, n: U, flags: I, timeout: P) -> I = SYS_recvmmsg(fd, messages, n, flags, timeout);

    open | open64(path: P, flags: I, mode: U) -> I = SYS_openat(AT_FDCWD, path, flags, mode);
    __open_2 | __open64_2(path: P, flags: I) -> I = SYS_openat(AT_FDCWD, path, flags);
    openat | openat64(at: I, path: P, flags: I, mode: U) -> I = SYS_openat(at, path, flags, mode);
    __openat_2 | __openat64_2(at: I, path: P, flags: I) -> I = SYS_openat(at, path, flags);
    creat | creat64(path: P, mode: U) -> I = SYS_openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_TRUNC, mode);
    umask(mask: U) -> U = SYS_umask(mask);
    getdents64(fd: I, out: P, n: N) -> L = SYS_getdents64(fd, out, n.min(I::MAX as N));
    inotify_init() -> I = SYS_inotify_init1(0);
    inotify_init1(flags: I) -> I = SYS_inotify_init1(flags);
    inotify_rm_watch(fd: I, watch: I) -> I = SYS_inotify_rm_watch(fd, watch);
    inotify_add_watch(fd: I, path: P, events: U) -> I = SYS_inotify_add_watch(fd, path, events);
    mmap | mmap64(at: P, n: N, access: I, flags: I, fd: I, offset: L) -> P = SYS_mmap(at, n, access, flags, fd, offset);
    munmap(at: P, n: N) -> I = SYS_munmap(at, n);
    mremap(at: P, n: N, new: N, flags: I, to: P) -> P =
        SYS_mremap(at, n, new, flags, if flags & libc::MREMAP_FIXED != 0 { to as N } else { 0 });
    mprotect(at: P, n: N, access: I) -> I = SYS_mprotect(at, n, access);
    msync(at: P, n: N, flags: I) -> I = SYS_msync(at, n, flags);
    pread | pread64(fd: I, out: P, n: N, at: L) -> L = SYS_pread64(fd, out, n, at);
    __pread_chk | __pread64_chk(fd: I, out: P, n: N, at: L, room: N) -> L = SYS_pread64(fd, out, n, at) if n <= room;
    preadv | preadv64(fd: I, parts: P, n: I, at: L) -> L = SYS_preadv(fd, parts, n, at);
    preadv2 | preadv64v2(fd: I, parts: P, n: I, at: L, flags: I) -> L = SYS_preadv2(fd, parts, n, at, 0, flags);
    pwrite | pwrite64(fd: I, bytes: P, n: N, at: L) -> L = SYS_pwrite64(fd, bytes, n, at);
    pwritev | pwritev64(fd: I, parts: P, n: I, at: L) -> L = SYS_pwritev(fd, parts, n, at);
    pwritev2 | pwritev64v2(fd: I, parts: P, n: I, at: L, flags: I) -> L = SYS_pwritev2(fd, parts, n, at, 0, flags);
    copy_file_range(from: I, at: P, to: I, to_at: P, n: N, flags: U) -> L = SYS_copy_file_range(from, at, to, to_at, n, flags);
    lseek | lseek64(fd: I, offset: L, whence: I) -> L = SYS_lseek(fd, offset, whence);
    truncate | truncate64(path: P, size: L) -> I = SYS_truncate(path, size);
    ftruncate | ftruncate64(fd: I, size: L) -> I = SYS_ftruncate(fd, size);
    fallocate | fallocate64(fd: I, mode: I, at: L, n: L) -> I = SYS_fallocate(fd, mode, at, n);
    readahead(fd: I, at: L, n: N) -> L = SYS_readahead(fd, at, n);
    fsync(fd: I) -> I = SYS_fsync(fd);
    fdatasync(fd: I) -> I = SYS_fdatasync(fd);
    syncfs(fd: I) -> I = SYS_syncfs(fd);
    flock(fd: I, operation: I) -> I = SYS_flock(fd, operation);

    mkdir(path: P, mode: U) -> I = SYS_mkdirat(AT_FDCWD, path, mode);
    mkdirat(at: I, path: P, mode: U) -> I = SYS_mkdirat(at, path, mode);
    mknod(path: P, mode: U, device: N) -> I = SYS_mknodat(AT_FDCWD, path, mode, device);
    mknodat(at: I, path: P, mode: U, device: N) -> I = SYS_mknodat(at, path, mode, device);
    mkfifo(path: P, mode: U) -> I = SYS_mknodat(AT_FDCWD, path, mode | libc::S_IFIFO);
    mkfifoat(at: I, path: P, mode: U) -> I = SYS_mknodat(at, path, mode | libc::S_IFIFO);
    unlink(path: P) -> I = SYS_unlinkat(AT_FDCWD, path, 0);
    unlinkat(at: I, path: P, flags: I) -> I = SYS_unlinkat(at, path, flags);
    rmdir(path: P) -> I = SYS_unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
    link(from: P, to: P) -> I = SYS_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
    linkat(at: I, from: P, to_at: I, to: P, flags: I) -> I = SYS_linkat(at, from, to_at, to, flags);
    symlink(target: P, path: P) -> I = SYS_symlinkat(target, AT_FDCWD, path);
    symlinkat(target: P, at: I, path: P) -> I = SYS_symlinkat(target, at, path);
    readlink(path: P, out: P, n: N) -> L = SYS_readlinkat(AT_FDCWD, path, out, n);
    __readlink_chk(path: P, out: P, n: N, room: N) -> L = SYS_readlinkat(AT_FDCWD, path, out, n) if n <= room;
    readlinkat(at: I, path: P, out: P, n: N) -> L = SYS_readlinkat(at, path, out, n);
    __readlinkat_chk(at: I, path: P, out: P, n: N, room: N) -> L = SYS_readlinkat(at, path, out, n) if n <= room;
    rename(from: P, to: P) -> I = SYS_renameat2(AT_FDCWD, from, AT_FDCWD, to, 0);
    renameat(at: I, from: P, to_at: I, to: P) -> I = SYS_renameat2(at, from, to_at, to, 0);
    renameat2(at: I, from: P, to_at: I, to: P, flags: U) -> I = SYS_renameat2(at, from, to_at, to, flags);
    chdir(path: P) -> I = SYS_chdir(path);
    fchdir(fd: I) -> I = SYS_fchdir(fd);

    stat | stat64(path: P, out: P) -> I = SYS_newfstatat(AT_FDCWD, path, out, 0);
    lstat | lstat64(path: P, out: P) -> I = SYS_newfstatat(AT_FDCWD, path, out, AT_SYMLINK_NOFOLLOW);
    fstat | fstat64(fd: I, out: P) -> I = SYS_fstat(fd, out);
    fstatat | fstatat64(at: I, path: P, out: P, flags: I) -> I = SYS_newfstatat(at, path, out, flags);
    statx(at: I, path: P, flags: I, mask: U, out: P) -> I = SYS_statx(at, path, flags, mask, out);
    statfs | statfs64(path: P, out: P) -> I = SYS_statfs(path, out);
    fstatfs | fstatfs64(fd: I, out: P) -> I = SYS_fstatfs(fd, out);
    access(path: P, wanted: I) -> I = SYS_faccessat(AT_FDCWD, path, wanted);
    eaccess | euidaccess(path: P, wanted: I) -> I = SYS_faccessat2(AT_FDCWD, path, wanted, AT_EACCESS);
    faccessat(at: I, path: P, wanted: I, flags: I) -> I = SYS_faccessat2(at, path, wanted, flags);
    chmod(path: P, mode: U) -> I = SYS_fchmodat(AT_FDCWD, path, mode);
    fchmod(fd: I, mode: U) -> I = SYS_fchmod(fd, mode);
    chown(path: P, user: U, group: U) -> I = SYS_fchownat(AT_FDCWD, path, user, group, 0);
    lchown(path: P, user: U, group: U) -> I = SYS_fchownat(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW);
    fchown(fd: I, user: U, group: U) -> I = SYS_fchown(fd, user, group);
    fchownat(at: I, path: P, user: U, group: U, flags: I) -> I = SYS_fchownat(at, path, user, group, flags);
    utimensat(at: I, path: P, times: P, flags: I) -> I = SYS_utimensat(at, path, times, flags) if !path.is_null();
    futimens(fd: I, times: P) -> I = SYS_utimensat(fd, 0, times, 0);

    getxattr(path: P, name: P, out: P, n: N) -> L = SYS_getxattr(path, name, out, n);
    lgetxattr(path: P, name: P, out: P, n: N) -> L = SYS_lgetxattr(path, name, out, n);
    fgetxattr(fd: I, name: P, out: P, n: N) -> L = SYS_fgetxattr(fd, name, out, n);
    listxattr(path: P, out: P, n: N) -> L = SYS_listxattr(path, out, n);
    llistxattr(path: P, out: P, n: N) -> L = SYS_llistxattr(path, out, n);
    flistxattr(fd: I, out: P, n: N) -> L = SYS_flistxattr(fd, out, n);
    removexattr(path: P, name: P) -> I = SYS_removexattr(path, name);
    lremovexattr(path: P, name: P) -> I = SYS_lremovexattr(path, name);
    fremovexattr(fd: I, name: P) -> I = SYS_fremovexattr(fd, name);
    setxattr(path: P, name: P, new: P, n: N, flags: I) -> I = SYS_setxattr(path, name, new, n, flags);
    lsetxattr(path: P, name: P, new: P, n: N, flags: I) -> I = SYS_lsetxattr(path, name, new, n, flags);
    fsetxattr(fd: I, name: P, new: P, n: N, flags: I) -> I = SYS_fsetxattr(fd, name, new, n, flags);
}

#[cfg(target_arch = "x86_64")]
calls! {
    sync_file_range(fd: I, at: L, n: L, flags: U) -> I = SYS_sync_file_range(fd, at, n, flags);
}
