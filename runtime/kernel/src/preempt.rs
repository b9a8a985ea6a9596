//! The places at which instrumented code lets other threads run.

use std::fmt;
use std::time::Duration;

use crate::backtrace::{THREAD_ROOT, users_call};
use crate::context::{Sim, sim, try_sim};
use crate::cpu::interrupt;
use crate::scheduler::Before;
use crate::state::Then;
use crate::state::atomics::{Atomic, Kind, Ordering};
use crate::{fault, host};

/// Instrumented code calls this, on any thread.
#[unsafe(no_mangle)]
extern "C" fn sim_before_atomic(
    address: usize,
    operand: u64,
    ordering: Ordering,
    kind: Kind,
    bits: u32,
) {
    if let Some(sim) = try_sim().filter(|sim| sim.hears_of_atomics) {
        before_atomic(sim, &Atomic { address, operand, ordering, kind, bits });
    }
}

/// The same for a lock of libc's that is about to be taken. Works anywhere.
pub fn before_lock(address: usize) {
    sim_before_atomic(address, 0, Ordering::AcqRel, Kind::Swap, 32);
}

/// The same for a [watched call](sim_image::watch_calls), which may write, and may take a lock.
#[cfg(target_arch = "x86_64")]
pub(crate) extern "C" fn before_watched_call(address: usize) {
    sim_before_atomic(address, 0, Ordering::Acquire, Kind::CompareExchange, 64);
}

#[inline(always)]
fn before_atomic(sim: &Sim, atomic: &Atomic) {
    let Some(mut world) = sim.world.try_borrow() else {
        if let Ok(mut words) = sim.allocator_words.try_borrow_mut()
            && !words.contains(&atomic.address)
            && words.len() < words.inline_size()
        {
            words.push(atomic.address);
        }
        return;
    };
    if !sim.ticking.get() {
        return;
    }
    let words = sim.allocator_words.borrow();
    let before = world.before_atomic(atomic, &words);
    drop(words);
    // A thread that stops while it panics is taken to be stuck in a destructor.
    if !matches!(before, Before::GoOn) && !std::thread::panicking() {
        drop(world);
        stop(sim, before);
        world = sim.world();
    }
    world.running_thread().into_iter().for_each(|thread| thread.atomics.note(atomic));
}

#[cold]
fn stop(sim: &Sim, before: Before) {
    let _restart = sim.pause_stopwatch();
    match before {
        Before::GoOn => {}
        Before::CatchUp => interrupt(sim, None),
        Before::Yield => {
            let moment = sim.world().moment();
            interrupt(sim, Some(moment));
        }
        Before::Switch(switch) => {
            let length = fault::length(switch.id, Duration::from_nanos(switch.stall_nanos));
            let away = fmt::from_fn(|f| match length.as_micros() {
                0 => Ok(()),
                _ => write!(f, " for {length:?}"),
            });
            if strikes(sim, switch.id, format_args!("switch of threads{away}")) {
                interrupt(sim, Some(length.as_nanos() as u64));
            }
        }
        Before::Stop => sim.suspend(Then::Block),
    }
}

/// The caller is about to wait for a condition variable. Returns whether it wakes at once, for no reason.
pub fn wakes_spuriously() -> bool {
    let sim = sim();
    let drawn = sim.world().draw_wake_up();
    drawn.is_some_and(|id| {
        strikes(sim, id, format_args!("spurious wake-up of a condition variable"))
    })
}

/// Runs `wait`, on a futex, and tells it whether that is a word of a lock that the caller was taking.
///
/// If so, and its process dies, it runs on like an interrupted thread: it may hold other locks, or be
/// handed this one.
pub fn around_wait<R>(is_word_of: impl Fn(usize) -> bool, wait: impl FnOnce(bool) -> R) -> R {
    let sim = sim();
    let is_for_lock = sim.world().running_thread().is_some_and(|thread| {
        thread.waits_for_lock = thread.atomics.locks().any(is_word_of);
        thread.waits_for_lock
    });
    let result = wait(is_for_lock);
    sim.world().running_thread().into_iter().for_each(|thread| thread.waits_for_lock = false);
    result
}

fn strikes(sim: &Sim, id: u64, what: fmt::Arguments<'_>) -> bool {
    let (host, line) = (host::current(), sim.locates.then(|| users_call(THREAD_ROOT)).flatten());
    let name = sim.world().hosts()[host].name.clone();
    let place = fmt::from_fn(|f| line.iter().try_for_each(|call| write!(f, " at {}", call.line)));
    let strikes = fault::begin(id, &[host], format_args!("{what} on {name}{place}"));
    if strikes {
        fault::end(id);
    }
    crate::outside(|| drop(line));
    strikes
}
