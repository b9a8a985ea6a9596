//! The `futex` system call, on both sides of the border between real and simulated threads.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_long};
use std::ptr;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use libc::{FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, timespec};
use sim_kernel::{Time, clock, is_callable, outside};
use sim_os::fd::{Errno, Result};
use sim_os::futex::{Futex, Waited};

use crate::real::{answer, errno, refuse, unsupported};
use crate::syscall::{Arguments, real_syscall};
use crate::{image, time};

/// # Safety
///
/// The arguments are what `futex(2)` requires.
pub(crate) unsafe fn futex(arguments: Arguments) -> c_long {
    let call = Call(arguments);
    // SAFETY: as the caller promises.
    unsafe {
        match (call.command(), is_callable()) {
            (FUTEX_WAIT | FUTEX_WAIT_BITSET, true) => answer(call.wait()),
            (FUTEX_WAIT | FUTEX_WAIT_BITSET, false) => {
                call.futex().with_real_waiter(|| call.real())
            }
            (FUTEX_WAKE | FUTEX_WAKE_BITSET, true) => call.wake(),
            (FUTEX_WAKE | FUTEX_WAKE_BITSET, false) => match call.real() {
                failed @ ..0 => failed,
                woken => {
                    woken + call.futex().wake(call.limit().saturating_sub(woken as _)) as c_long
                }
            },
            (libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE, true) => call.requeue(),
            (command, true) => unsupported(&format!("futex operation {command}")),
            (_, false) => call.real(),
        }
    }
}

struct Call(Arguments);

impl Call {
    fn word(&self) -> *mut u32 {
        self.0[0] as *mut u32
    }

    fn command(&self) -> c_int {
        self.0[1] as c_int & libc::FUTEX_CMD_MASK
    }

    fn value(&self) -> u32 {
        self.0[2] as u32
    }

    /// Linux wakes one waiter even when asked for none.
    fn limit(&self) -> usize {
        (self.value() as c_int).max(1) as usize
    }

    fn mask(&self) -> u32 {
        let masked = matches!(self.command(), FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET);
        if masked { self.0[5] as u32 } else { u32::MAX }
    }

    fn futex(&self) -> Futex {
        Futex::at(self.word()).masked(self.mask())
    }

    fn is_valid(&self) -> bool {
        self.word().is_aligned() && self.mask() != 0
    }

    unsafe fn real(&self) -> c_long {
        // SAFETY: these are the caller's arguments.
        unsafe { real_syscall(libc::SYS_futex, self.0) }
    }

    unsafe fn load(&self) -> u32 {
        // SAFETY: a futex is an aligned word that is only accessed atomically.
        unsafe { AtomicU32::from_ptr(self.word()) }.load(Ordering::SeqCst)
    }

    unsafe fn deadline(&self) -> Result<Option<Time>> {
        let timeout = self.0[3] as *const timespec;
        let wall = self.0[1] as c_int & libc::FUTEX_CLOCK_REALTIME != 0;
        let id = if wall { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
        // SAFETY: a wait's fourth argument is null or a `timespec`.
        unsafe {
            if self.command() == FUTEX_WAIT && !timeout.is_null() {
                Ok(Some(clock::now() + time::duration(timeout)?))
            } else {
                time::deadline(id, timeout)
            }
        }
    }

    unsafe fn wait(&self) -> Result<c_long> {
        if !self.is_valid() {
            return Err(Errno::INVAL);
        }
        // SAFETY: these are the caller's arguments.
        let deadline = unsafe { self.deadline() }?;
        if deadline.is_none() && self.outwait_real_holder() {
            return Ok(0);
        }
        // SAFETY: the caller's word outlives the call.
        let unchanged = || unsafe { self.load() } == self.value();
        match self.futex().wait("a lock, a condition or a channel", deadline, unchanged) {
            Waited::Woken => Ok(0),
            Waited::Not => Err(Errno::AGAIN),
            Waited::TimedOut => Err(Errno(libc::ETIMEDOUT)),
        }
    }

    unsafe fn wake(&self) -> c_long {
        if !self.is_valid() {
            return refuse(Errno::INVAL);
        }
        let mut woken = self.futex().wake(self.limit()) as c_long;
        if self.futex().may_have_real_waiters() {
            // SAFETY: these are the caller's arguments. Waking too many is allowed.
            woken += unsafe { self.real() }.max(0);
        }
        woken
    }

    /// Wakes everybody instead of moving some: each then finds its way to the other futex.
    unsafe fn requeue(&self) -> c_long {
        // SAFETY: the caller's word outlives the call.
        if self.command() == libc::FUTEX_CMP_REQUEUE && unsafe { self.load() } != self.0[5] as u32 {
            return refuse(Errno::AGAIN);
        }
        self.futex().wake(usize::MAX) as c_long
    }

    /// A lock in a static, such as that of stdout, may be held by a real thread. Waiting for it in
    /// real time, with the simulation standing still, leaves no mark on the run. If that times out
    /// the holder was probably simulated, so the next wait for the same lock is less patient.
    fn outwait_real_holder(&self) -> bool {
        const FULL_PATIENCE: Duration = Duration::from_millis(200);
        const NO_PATIENCE: Duration = Duration::from_millis(1);
        static PATIENCE: Mutex<BTreeMap<usize, Duration>> = Mutex::new(BTreeMap::new());

        let address = self.word().addr();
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
            let released = self.wait_in_real_time(patience);
            let next = if released { FULL_PATIENCE } else { patience / 8 };
            PATIENCE.lock().unwrap().insert(address, next);
            released
        })
    }

    fn wait_in_real_time(&self, timeout: Duration) -> bool {
        let timeout = time::to_timespec(timeout);
        let [word, operation, value, ..] = self.0;
        let operation = FUTEX_WAIT | operation as c_int & libc::FUTEX_PRIVATE_FLAG;
        let wait = Self([word, operation.into(), value, ptr::from_ref(&timeout) as c_long, 0, 0]);
        // SAFETY: the word is the caller's, and the timeout outlives the call.
        self.futex().with_real_waiter(|| unsafe { wait.real() }) == 0 || errno() != libc::ETIMEDOUT
    }
}
