//! Futexes on the border between real and simulated threads, which may share a lock.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_long};
use std::sync::Mutex;
use std::time::Duration;

use libc::{FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, SYS_futex};
use sim_kernel::{cpu, is_callable, outside};
use sim_os::clock::to_timespec;
use sim_os::futex::Futex;

use crate::image;
use crate::real::{errno, real_syscall};

/// The `futex` system call of any thread. A simulated one makes it by `simulate`.
///
/// # Safety
///
/// The arguments are what `futex(2)` requires.
pub(crate) unsafe fn across_the_border(
    arguments @ [address, operation, value, timeout, _, mask]: [usize; 6],
    simulate: unsafe fn(c_long, [usize; 6]) -> isize,
) -> isize {
    let command = operation as c_int & libc::FUTEX_CMD_MASK;
    let is_masked = matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET);
    let futex = Futex::within(0, address).masked(if is_masked { mask as u32 } else { !0 });
    // SAFETY: these are the caller's arguments.
    let (real, simulated) =
        unsafe { (|| real_syscall(SYS_futex, arguments), || simulate(SYS_futex, arguments)) };
    match (command, is_callable()) {
        (FUTEX_WAIT | FUTEX_WAIT_BITSET, false) => futex.with_real_waiter(real),
        (FUTEX_WAIT | FUTEX_WAIT_BITSET, true) => {
            let is_over = timeout == 0 && cpu::uncharged(|| outwait_real_holder(futex, arguments));
            if is_over { 0 } else { simulated() }
        }
        (FUTEX_WAKE | FUTEX_WAKE_BITSET, false) => match real() {
            failed @ ..0 => failed,
            woken => {
                let limit = (value as c_int).max(1) as usize;
                woken + futex.wake(limit.saturating_sub(woken as usize)) as isize
            }
        },
        // Waking too many is allowed.
        (FUTEX_WAKE | FUTEX_WAKE_BITSET, true) => match simulated() {
            woken @ 0.. if futex.may_have_real_waiters() => woken + real().max(0),
            result => result,
        },
        (_, true) => simulated(),
        (_, false) => real(),
    }
}

/// A lock in a static, such as that of stdout, may be held by a real thread. Waiting for it in
/// real time, with the simulation standing still, leaves no mark on the run. If that times out
/// the holder was probably simulated, so the next wait for the same lock is less patient.
fn outwait_real_holder(futex: Futex, [address, operation, value, ..]: [usize; 6]) -> bool {
    const FULL_PATIENCE: Duration = Duration::from_millis(200);
    const NO_PATIENCE: Duration = Duration::from_millis(1);
    static PATIENCE: Mutex<BTreeMap<usize, Duration>> = Mutex::new(BTreeMap::new());

    let is_static = || image::statics().iter().any(|segment| segment.contains(&address));
    if sim_kernel::is_isolated() || !is_static() {
        return false;
    }
    outside(|| {
        let known = PATIENCE.lock().unwrap().get(&address).copied();
        let patience = known.unwrap_or(FULL_PATIENCE);
        if patience <= NO_PATIENCE {
            return false;
        }
        let timeout = to_timespec(patience);
        let operation = FUTEX_WAIT | operation as c_int & libc::FUTEX_PRIVATE_FLAG;
        let wait = [address, operation as usize, value, &raw const timeout as usize, 0, 0];
        // SAFETY: the word is the caller's, and the timeout outlives the call.
        let result = futex.with_real_waiter(|| unsafe { real_syscall(SYS_futex, wait) });
        let released = result == 0 || errno() != libc::ETIMEDOUT;
        PATIENCE
            .lock()
            .unwrap()
            .insert(address, if released { FULL_PATIENCE } else { patience / 8 });
        released
    })
}
