//! How the ambient clock moves.
//!
//! A jump to the next timer would fire a timeout before a real thread or a real socket had time
//! to answer. So while one of those may be awaited, the clock keeps to the real one. It jumps
//! again once they have been silent for [`PATIENCE`].
//!
//! The world's time limit is how far the clock may go before the machine is looked at again. That
//! brings even a simulation that is never idle back here.

use std::cell::Cell;
use std::fmt;
use std::io::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::family::{self, Guests};
use super::{machine, real_time};
use crate::context::Sim;
use crate::{Time, failure, outside, stuck};

const PATIENCE: Duration = Duration::from_secs(5);
/// The most virtual time between two looks at the machine.
const STRIDE: Duration = Duration::from_micros(200);

const NO_LOOPBACK: &str = "\nnote: this machine has no loopback interface, so a runtime's sockets \
    are simulated and cannot reach those opened before it; try `ip link set lo up`";

/// See [`jump_to`].
static EARLIEST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    /// For how long the loop has listened to the machine in vain.
    static SILENCE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// The virtual and the real time of the last look.
    static LAST_LOOK: Cell<(Time, Time)> = const { Cell::new((Time::ZERO, Time::ZERO)) };
}

/// What the ambient simulation does when nothing is due within its time limit.
pub(super) fn keep_pace(sim: &'static Sim) {
    let mut world = sim.world();
    let has_mail = world.read_inbox();
    let (now, next) = (world.now(), world.next_due());
    if has_mail {
        SILENCE.set(Duration::ZERO);
        return world.advance_to(now.max(Time::from_nanos(EARLIEST.load(SeqCst))));
    }
    drop(world);

    // Only a real thread could end such a wait, and it may never.
    let may_hang = next == Time::MAX && !machine::is_awaited() && SILENCE.get() < PATIENCE;
    let began = real_time();
    let news =
        machine::listen(if may_hang { PATIENCE } else { how_long_to_listen(now, next, began) });
    let ended = real_time();
    SILENCE.set(if news.is_some() { Duration::ZERO } else { SILENCE.get() + (ended - began) });
    let reached = if news.is_some() { next.min(now + (ended - began)) } else { next };
    if reached == Time::MAX {
        if may_hang && family::guests() != Guests::None {
            report_hang(sim);
        }
        return;
    }
    LAST_LOOK.set((reached, ended));
    let mut world = sim.world();
    world.to_wake.extend(news.into_iter().flatten());
    world.advance_to(reached);
    world.time_limit = reached + STRIDE;
}

/// Says who waits, and goes on waiting, as tokio would.
fn report_hang(sim: &'static Sim) {
    let guests = sim.world().blocked_guests();
    let guest = |(key, what)| format!("\n  {what}{}", stuck::place_of(sim, key));
    let guests: String = guests.into_iter().map(guest).collect();
    // The first task is the simulation's own body.
    let tasks = stuck::waiters(sim, false);
    let tasks = fmt::from_fn(|f| failure::list(f, &tasks[1..]));
    let note = if super::is_on_machine() { "" } else { NO_LOOPBACK };
    let report = format!("sim: nothing has happened for {PATIENCE:?}:{guests}{tasks}{note}\n");
    // Not `eprint!`, which the test that started this thread may be capturing.
    let _ = outside(|| std::io::stderr().write_all(report.as_bytes()));
}

/// The real time that must pass before the clock goes from `now` to `next`.
fn how_long_to_listen(now: Time, next: Time, real_now: Time) -> Duration {
    if machine::has_fresh_waits() {
        SILENCE.set(Duration::ZERO);
    }
    // Steps cost virtual time, which may be more than they really took.
    let (looked, looked_really) = LAST_LOOK.get();
    let gained = (now - looked).min(STRIDE).saturating_sub(real_now - looked_really);
    let in_real_time = (next - now) + gained;
    match family::guests() {
        _ if next == Time::MAX => Duration::MAX,
        _ if super::service::keeps_real_time() => in_real_time,
        // What the last guest left running must not race through time.
        Guests::None => in_real_time,
        Guests::Alone if !machine::is_awaited() => Duration::ZERO,
        _ => in_real_time.min(PATIENCE.saturating_sub(SILENCE.get())),
    }
}

/// Has the clock show at least `time` once the caller's next message has been read.
///
/// A busy simulation falls behind the real clock. It could never work its way back up, so it
/// jumps, and whatever was due meanwhile happens late.
pub(super) fn jump_to(time: Time) {
    EARLIEST.fetch_max(time.as_nanos(), SeqCst);
}
