//! The file calls that come through `syscall`.

use std::ffi::c_long;
use std::mem::transmute_copy;

use super::{attributes::*, data::*, directories::*, names::*, open::*, stat::*, unmodelled::*};
use crate::syscall::Arguments;

/// Makes a system call through the door of the same meaning, if it is one about files.
///
/// # Safety
///
/// The arguments must be what the system call requires.
pub(crate) unsafe fn by_number(number: c_long, [a, b, c, d, e, f]: Arguments) -> Option<c_long> {
    macro_rules! route {
        ($($number:ident $(if $guard:expr)? => $door:ident($($argument:expr),*),)*) => {
            match number {
                // SAFETY: each parameter is an integer or a pointer, and so the low bytes of its
                // register, and the door asks no more of it than the system call does.
                $(libc::$number $(if $guard)? => unsafe {
                    return Some($door($(transmute_copy::<c_long, _>(&$argument)),*) as c_long);
                },)*
                _ => {}
            }
        };
    }
    route! {
        SYS_chdir => chdir(a),
        SYS_copy_file_range => copy_file_range(a, b, c, d, e, f),
        SYS_faccessat => faccessat(a, b, c, 0),
        SYS_faccessat2 => faccessat(a, b, c, d),
        SYS_fallocate => fallocate(a, b, c, d),
        SYS_fchdir => fchdir(a),
        SYS_fchmod => fchmod(a, b),
        SYS_fchmodat => fchmodat(a, b, c, 0),
        SYS_fchown => fchown(a, b, c),
        SYS_fchownat => fchownat(a, b, c, d, e),
        SYS_fdatasync => fdatasync(a),
        SYS_flock => flock(a, b),
        SYS_fstat => fstat(a, b),
        SYS_fstatfs => fstatfs(a, b),
        SYS_fsync => fsync(a),
        SYS_ftruncate => ftruncate(a, b),
        SYS_getdents64 => getdents64(a, b, c),
        SYS_inotify_add_watch => inotify_add_watch(a, b, c),
        SYS_linkat => linkat(a, b, c, d, e),
        SYS_lseek => lseek(a, b, c),
        SYS_mkdirat => mkdirat(a, b, c),
        SYS_mmap => mmap(a, b, c, d, e, f),
        SYS_mknodat => mknodat(a, b, c, d),
        SYS_newfstatat => fstatat(a, b, c, d),
        SYS_openat => openat(a, b, c, d),
        SYS_pread64 => pread(a, b, c, d),
        SYS_preadv => preadv(a, b, c, d),
        SYS_preadv2 => preadv2(a, b, c, d, f),
        SYS_pwrite64 => pwrite(a, b, c, d),
        SYS_pwritev => pwritev(a, b, c, d),
        SYS_pwritev2 => pwritev2(a, b, c, d, f),
        SYS_readahead => readahead(a, b, c),
        SYS_readlinkat => readlinkat(a, b, c, d),
        SYS_renameat2 => renameat2(a, b, c, d, e),
        SYS_statfs => statfs(a, b),
        SYS_statx => statx(a, b, c, d, e),
        SYS_symlinkat => symlinkat(a, b, c),
        SYS_syncfs => syncfs(a),
        SYS_truncate => truncate(a, b),
        SYS_umask => umask(a),
        SYS_unlinkat => unlinkat(a, b, c),
        SYS_utimensat if b == 0 => futimens(a, c),
        SYS_utimensat => utimensat(a, b, c, d),
    }
    #[cfg(target_arch = "x86_64")]
    route! {
        SYS_access => access(a, b),
        SYS_chmod => chmod(a, b),
        SYS_chown => chown(a, b, c),
        SYS_creat => creat(a, b),
        SYS_fchmodat2 => fchmodat(a, b, c, d),
        SYS_lchown => lchown(a, b, c),
        SYS_link => link(a, b),
        SYS_lstat => lstat(a, b),
        SYS_mkdir => mkdir(a, b),
        SYS_mknod => mknod(a, b, c),
        SYS_open => open(a, b, c),
        SYS_readlink => readlink(a, b, c),
        SYS_rename => rename(a, b),
        SYS_renameat => renameat(a, b, c, d),
        SYS_rmdir => rmdir(a),
        SYS_stat => stat(a, b),
        SYS_symlink => symlink(a, b),
        SYS_sync_file_range => sync_file_range(a, b, c, d),
        SYS_unlink => unlink(a),
        SYS_utimes => utimes(a, b),
    }
    // SAFETY: it takes no arguments.
    (number == libc::SYS_sync).then(|| unsafe { sync() }).map(|()| 0)
}
