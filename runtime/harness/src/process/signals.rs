//! Tells where a child was when it crashed.
//!
//! The handler may have interrupted anything, an allocator included. So the reason goes onto the
//! board before anything that allocates is tried.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::{fmt, io, mem, ptr};

use super::{checked, leave, watchdog};
use crate::board::{Shared, Verdict};

/// The signals that code brings on itself, and what each means.
const CRASHES: [(c_int, &str); 7] = [
    (libc::SIGABRT, "the process aborted (SIGABRT)"),
    (libc::SIGBUS, "a bus error (SIGBUS)"),
    (libc::SIGFPE, "an arithmetic fault (SIGFPE)"),
    (libc::SIGILL, "an illegal instruction (SIGILL)"),
    (libc::SIGSEGV, "a segmentation fault (SIGSEGV)"),
    (libc::SIGSYS, "a forbidden system call (SIGSYS)"),
    (libc::SIGTRAP, "a trap (SIGTRAP)"),
];

/// The handler's own stack, since the one that it interrupts may have run out.
const STACK_BYTES: usize = 256 << 10;

static BOARD: AtomicPtr<Shared> = AtomicPtr::new(ptr::null_mut());

/// Sets up this thread, and so the children that it forks, to report on `board`.
pub(super) fn install(board: &'static Shared) -> io::Result<()> {
    static mut STACK: [u8; STACK_BYTES] = [0; STACK_BYTES];
    BOARD.store(ptr::from_ref(board).cast_mut(), Relaxed);
    let stack = libc::stack_t { ss_sp: (&raw mut STACK).cast(), ss_flags: 0, ss_size: STACK_BYTES };
    // SAFETY: a process installs once, so nothing else uses `STACK`. All zeroes is a valid
    // `sigaction`, and `handle` has the signature that `SA_SIGINFO` calls for.
    unsafe {
        checked(libc::sigaltstack(&stack, ptr::null_mut()))?;
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handle as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_RESTART | libc::SA_NODEFER;
        for signal in CRASHES.map(|(signal, _)| signal).into_iter().chain([watchdog::SIGNAL]) {
            checked(libc::sigaction(signal, &action, ptr::null_mut()))?;
        }
        // What was inherited might block the watchdog, or throw children's statuses away.
        libc::sigaddset(&mut action.sa_mask, watchdog::SIGNAL);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &action.sa_mask, ptr::null_mut());
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    Ok(())
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: `install` stored a `&'static Shared` first, and the system passes a valid `info` and
    // `context`. Every thread has an `errno`.
    let (board, info, context, errno) =
        unsafe { (&*BOARD.load(Relaxed), &*info, &*context.cast(), *libc::__errno_location()) };
    sim_kernel::outside(|| match CRASHES.into_iter().find(|crash| crash.0 == signal) {
        Some(_) if signal == libc::SIGSEGV && is_overflow(info, context) => {
            stop(board, signal, format_args!("the stack overflowed"))
        }
        Some((_, what)) => stop(board, signal, format_args!("{what}")),
        None => watchdog::tick(board, &|reason| stop(board, signal, reason)),
    });
    // SAFETY: every thread has an `errno`.
    unsafe { *libc::__errno_location() = errno };
}

/// Whether the fault was close to the stack pointer, where only a guard page can be unmapped.
fn is_overflow(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    const CLOSE_BYTES: usize = 64 << 10;
    let registers = &context.uc_mcontext;
    let stack_pointer = cfg_select! {
        target_arch = "x86_64" => registers.gregs[libc::REG_RSP as usize] as usize,
        target_arch = "aarch64" => registers.sp as usize,
        _ => usize::MAX,
    };
    // SAFETY: a `SIGSEGV` comes with an address.
    unsafe { info.si_addr() }.addr().abs_diff(stack_pointer) < CLOSE_BYTES
}

/// Ends the run from within the handler of `signal`, giving `reason` and the host and task.
fn stop(board: &Shared, signal: c_int, reason: fmt::Arguments) -> ! {
    if board.verdict() == Verdict::Missing {
        board.conclude(Verdict::Stopped, reason);
        // Should the allocator be locked, the alarm ends the wait.
        // SAFETY: the calls touch no memory.
        unsafe {
            libc::signal(libc::SIGALRM, libc::SIG_DFL);
            libc::alarm(2);
        }
        if let Some(place) = sim_kernel::whereabouts() {
            board.elaborate(format_args!("\n  {place}"));
        }
    }
    leave(128 + signal)
}
