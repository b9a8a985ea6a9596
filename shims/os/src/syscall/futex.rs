//! `futex`.

use libc::{FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, FUTEX_WAKE_BITSET, c_int, timespec};
use sim_kernel::preempt;

use super::caller::{Caller, Outcome, unsupported};
use crate::clock::{deadline, from_timespec};
use crate::errno::Errno;
use crate::futex::Waited;
use crate::memory::Ptr;

pub fn futex(
    c: Caller<'_>,
    address: usize,
    operation: c_int,
    value: u32,
    timeout: Ptr<timespec>,
    last: u32,
) -> Outcome {
    let (command, has) = (operation & libc::FUTEX_CMD_MASK, |flag| operation & flag != 0);
    let mask = if matches!(command, FUTEX_WAIT_BITSET | FUTEX_WAKE_BITSET) { last } else { !0 };
    let is_private = has(libc::FUTEX_PRIVATE_FLAG);
    let shared = if c.is_linked && !is_private { crate::fs::shared_futex(address) } else { None };
    let futex = shared.unwrap_or_else(|| c.memory.futex(address, is_private)).masked(mask);
    Ok(match command {
        _ if !address.is_multiple_of(size_of::<u32>()) || mask == 0 => Err(Errno::INVAL),
        FUTEX_WAIT | FUTEX_WAIT_BITSET => {
            let deadline = match c.read_optional(timeout)? {
                Some(length) if command == FUTEX_WAIT => {
                    Some(sim_kernel::clock::after(from_timespec(length)?)).into()
                }
                at if has(libc::FUTEX_CLOCK_REALTIME) => deadline(libc::CLOCK_REALTIME, at)?,
                at => deadline(libc::CLOCK_MONOTONIC, at)?,
            };
            let unchanged = || c.memory.load(address) == Ok(value);
            let futex = futex.interruptible(timeout.non_null().is_some());
            // std waits with a bitset, and the writers of its `RwLock` on the lock's second word.
            // Other locks park their waiters elsewhere.
            let is_of_std = c.is_linked && command == FUTEX_WAIT_BITSET;
            let is_word_of = |lock| !is_of_std || [0, 4].contains(&address.wrapping_sub(lock));
            let waited = preempt::around_wait(is_word_of, |is_for_lock| {
                // A parked thread waits on a word of all ones.
                let is_condvar = is_of_std && !is_for_lock && value != u32::MAX;
                match is_condvar && unchanged() && preempt::wakes_spuriously() {
                    true => Waited::Woken,
                    false => futex.wait("a lock, a condition or a channel", deadline, unchanged),
                }
            });
            match waited {
                Waited::Woken => Ok(0),
                Waited::Not => c.memory.load(address).and(Err(Errno::AGAIN)),
                Waited::Interrupted(errno) => Err(errno),
                Waited::TimedOut => Err(Errno(libc::ETIMEDOUT)),
            }
        }
        // Linux wakes one waiter even when asked for none.
        FUTEX_WAKE | FUTEX_WAKE_BITSET => Ok(futex.wake((value as c_int).max(1) as usize)),
        libc::FUTEX_CMP_REQUEUE if c.memory.load(address)? != last => Err(Errno::AGAIN),
        // Everybody wakes instead of some moving: each then finds its way to the other futex.
        libc::FUTEX_REQUEUE | libc::FUTEX_CMP_REQUEUE => Ok(futex.wake(usize::MAX)),
        _ => Err(unsupported(&format!("futex operation {command}"))),
    }?)
}
