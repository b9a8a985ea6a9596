//! The instructions by which code could reach the real machine without a call of libc.
//!
//! Linux makes `rdtsc` fault on request, and hands back the system calls that are made from outside
//! a given range of code. Both are asked for on the real thread of a run, for as long as it lasts.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::{mem, ptr};

use libc::{REG_R8, REG_R9, REG_R10, REG_RAX, REG_RCX, REG_RDI, REG_RDX, REG_RIP, REG_RSI};
use sim_image::Single;

use crate::context::{Sim, try_sim};
use crate::memory::code;
use crate::state::stopwatch;
use crate::{Cpu, clock, outside};

const SET_DISPATCH: c_int = 59;
/// The `si_code` of a system call that has been handed back.
const DISPATCHED: c_int = 2;

type Registers = [libc::greg_t; 23];

/// The handlers that ours have replaced: of `SIGSEGV`, then of `SIGSYS`.
static REPLACED: Single<[AtomicUsize; 2]> =
    Single::new([const { AtomicUsize::new(libc::SIG_DFL) }; 2]);

struct Layout {
    libc: Range<usize>,
    /// The loader and the vDSO, which work for the real process whoever calls them.
    system: [Range<usize>; 2],
}

fn layout() -> &'static Layout {
    static LAYOUT: Single<OnceLock<Layout>> = Single::new(OnceLock::new());
    LAYOUT.get_or_init(|| Layout {
        libc: code::around(libc::getauxval as *const () as usize),
        // SAFETY: it takes no pointers.
        system: [libc::AT_BASE, libc::AT_SYSINFO_EHDR]
            .map(|key| code::around(unsafe { libc::getauxval(key) } as usize)),
    })
}

/// Does once what each run would otherwise do.
pub(crate) fn prepare() {
    layout();
}

/// Sets the traps until the result is dropped. A Linux that lacks one goes without.
pub(crate) fn set(sim: &Sim) -> Option<impl Drop + use<>> {
    if sim.bridge.is_some() || sim.fibers.are_real_threads() {
        return None;
    }
    let room = outside(|| {
        catch_calls();
        trap_counter(sim.cpu != Cpu::Measured || stopwatch::leaves_counter());
        widen_signal_stack()
    });
    Some(scopeguard::guard(room, |(before, ours)| {
        trap_counter(false);
        // SAFETY: the thread had that stack before, and no handler is running on ours.
        outside(|| (unsafe { libc::sigaltstack(&before, ptr::null_mut()) }, drop(ours)));
        // SAFETY: it takes no pointers.
        unsafe { libc::prctl(SET_DISPATCH, 0_usize, 0_usize, 0_usize, 0_usize) };
    }))
}

/// A fork does not inherit this trap.
pub(crate) fn catch_calls() {
    install();
    let Range { start, end } = layout().libc;
    // SAFETY: without a selector, the call takes no pointer that it follows.
    unsafe { libc::prctl(SET_DISPATCH, 1_usize, start, end - start, 0_usize) };
}

/// The stack that std gives a thread's handlers only has room to report an overflow. Returns that
/// one and its replacement, which is allocated even if it is not needed: an allocator of the user's
/// must see the same calls however the seed is run.
fn widen_signal_stack() -> (libc::stack_t, Box<[MaybeUninit<u8>]>) {
    const BYTES: usize = 96 << 10;
    // SAFETY: zeroes are a valid description, and the caller keeps the new stack while it is in use.
    unsafe {
        let mut before: libc::stack_t = mem::zeroed();
        libc::sigaltstack(ptr::null(), &mut before);
        let mut ours = Box::new_uninit_slice(BYTES);
        let stack = libc::stack_t { ss_sp: ours.as_mut_ptr().cast(), ss_flags: 0, ss_size: BYTES };
        if before.ss_size < BYTES {
            libc::sigaltstack(&stack, ptr::null_mut());
        }
        (before, ours)
    }
}

fn trap_counter(on: bool) {
    let mode = if on { libc::PR_TSC_SIGSEGV } else { libc::PR_TSC_ENABLE };
    // SAFETY: it takes no pointers.
    unsafe { libc::prctl(libc::PR_SET_TSC, mode as usize) };
}

fn install() {
    static INSTALLING: Single<Mutex<()>> = Single::new(Mutex::new(()));
    let _alone = INSTALLING.lock().unwrap_or_else(PoisonError::into_inner);
    // A fault may be an overflow of the stack. A system call may block, so it keeps its own.
    for (signal, stack) in [(libc::SIGSEGV, libc::SA_ONSTACK), (libc::SIGSYS, 0)] {
        let replaced = &REPLACED[usize::from(signal == libc::SIGSYS)];
        // SAFETY: zeroes are a valid action, and `handle` is what `SA_SIGINFO` calls for.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_sigaction != handle as *const () as usize {
                replaced.store(action.sa_sigaction, Relaxed);
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_NODEFER | stack;
                libc::sigaction(signal, &action, ptr::null_mut());
            }
        }
    }
}

unsafe extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the system passes a valid `info` and `context`, and every thread has an `errno`. A
    // replaced handler was installed to be called like this.
    unsafe {
        let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
        let errno = *libc::__errno_location();
        match (signal, (*info).si_code) {
            (libc::SIGSYS, DISPATCHED) => make_call(registers),
            (libc::SIGSEGV, libc::SI_KERNEL) if read_counter(registers) => {}
            _ => match REPLACED[usize::from(signal == libc::SIGSYS)].load(Relaxed) {
                libc::SIG_DFL | libc::SIG_IGN => outside(|| {
                    libc::signal(signal, libc::SIG_DFL);
                    libc::raise(signal);
                }),
                handler => {
                    type Handler = unsafe extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);
                    mem::transmute::<usize, Handler>(handler)(signal, info, context);
                }
            },
        }
        *libc::__errno_location() = errno;
    }
}

fn is_the_systems(registers: &Registers) -> bool {
    layout().system.iter().any(|code| code.contains(&(registers[REG_RIP as usize] as usize)))
}

/// Makes the call through `syscall`, which is a door like any other.
///
/// # Safety
///
/// The registers hold a system call and the arguments that it requires.
unsafe fn make_call(registers: &mut Registers) {
    let [number, a, b, c, d, e, f] = [REG_RAX, REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8, REG_R9]
        .map(|at| registers[at as usize]);
    // SAFETY: as the caller promises, and every thread has an `errno`.
    let call = || unsafe {
        match libc::syscall(number, a, b, c, d, e, f) {
            -1 => -i64::from(*libc::__errno_location()),
            result => result,
        }
    };
    registers[REG_RAX as usize] = if is_the_systems(registers) { outside(call) } else { call() };
}

/// Returns false unless the fault is of `rdtsc` or `rdtscp`.
///
/// # Safety
///
/// The registers are those of a general protection fault.
unsafe fn read_counter(registers: &mut Registers) -> bool {
    let at = registers[REG_RIP as usize] as *const u8;
    // SAFETY: the instruction has been fetched, and each byte is read only if it is part of it.
    let length = unsafe {
        match (*at == 0x0f).then(|| *at.add(1)) {
            Some(0x31) => 2,
            Some(0x01) if *at.add(2) == 0xf9 => 3,
            _ => return false,
        }
    };
    let ticks = match try_sim().filter(|_| !is_the_systems(registers)) {
        Some(sim) => clock::read_counter(sim),
        None => {
            trap_counter(false);
            let ticks = stopwatch::counter();
            trap_counter(true);
            ticks
        }
    };
    registers[REG_RAX as usize] = (ticks & u64::from(u32::MAX)) as i64;
    registers[REG_RDX as usize] = (ticks >> 32) as i64;
    if length == 3 {
        registers[REG_RCX as usize] = 0;
    }
    registers[REG_RIP as usize] += length;
    true
}
