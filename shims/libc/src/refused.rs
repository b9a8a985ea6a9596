//! The functions that fail the run, because they would reach the real machine.
//!
//! Some are variadic and `vfork` returns twice, so no Rust function can stand between their caller
//! and glibc. Each door here saves the arguments, asks where to go, and jumps there.

use std::ffi::c_void;

use sim_os::syscall::unsupported;

use crate::bridge;
use crate::real::{Symbol, set_errno};

macro_rules! jump_to_result_of {
    ($choose:path) => {
        cfg_select! {
            target_arch = "x86_64" => {
                std::arch::naked_asm!(
                    ".cfi_startproc",
                    "push rdi; push rsi; push rdx; push rcx; push r8; push r9; push rax",
                    ".cfi_adjust_cfa_offset 56",
                    "call {}; mov r11, rax",
                    "pop rax; pop r9; pop r8; pop rcx; pop rdx; pop rsi; pop rdi",
                    ".cfi_adjust_cfa_offset -56",
                    "jmp r11",
                    ".cfi_endproc",
                    sym $choose,
                )
            }
            target_arch = "aarch64" => {
                std::arch::naked_asm!(
                    "stp x29, x30, [sp, -80]!; stp x0, x1, [sp, 16]; stp x2, x3, [sp, 32]",
                    "stp x4, x5, [sp, 48]; stp x6, x7, [sp, 64]",
                    "bl {}; mov x16, x0",
                    "ldp x6, x7, [sp, 64]; ldp x4, x5, [sp, 48]",
                    "ldp x2, x3, [sp, 32]; ldp x0, x1, [sp, 16]; ldp x29, x30, [sp], 80",
                    "br x16",
                    sym $choose,
                )
            }
        }
    };
}

/// Each group names how it complains, what its functions then return, and when it does not apply.
macro_rules! refused {
    ($($complain:ident, $result:expr, unless $is_allowed:expr => { $($name:ident)* })*) => {$($(
        const _: () = {
            extern "C" fn choose() -> *mut c_void {
                static REAL: Symbol = Symbol::new(concat!(stringify!($name), "\0"));
                if !sim_kernel::is_callable() || $is_allowed {
                    return REAL.address();
                }
                $complain(stringify!($name));
                set_errno(libc::ENOSYS);
                give::<{ $result as isize }> as *mut c_void
            }

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                jump_to_result_of!(choose)
            }
        };
    )*)*};
}

refused! {
    no_child, -1, unless bridge::is_open() => { vfork _Fork forkpty }
    no_child, -1, unless false => { daemon clone }
    no_child, 0, unless false => { popen }
    unsupported, -1, unless false => {
        execve execv execvp execvpe execl execle execlp fexecve execveat ualarm adjtime reboot
        gethostbyname_r gethostbyname2_r gethostbyaddr_r ftime
    }
    unsupported, -1, unless bridge::is_open() => {
        shmget semget msgget mq_open res_query res_search res_send res_nquery res_nsearch res_nsend
        res_querydomain res_nquerydomain
        getaddrinfo_a aio_read aio_read64 aio_write aio_write64 aio_fsync aio_fsync64 lio_listio lio_listio64
    }
    unsupported, 0, unless false => { gethostbyname gethostbyname2 gethostbyaddr }
}

extern "C" fn give<const RESULT: isize>() -> isize {
    RESULT
}

fn no_child(call: &str) {
    sim_kernel::fail(format!(
        "`{call}` cannot start a child in a simulation; `posix_spawn` and `fork` can"
    ));
}
