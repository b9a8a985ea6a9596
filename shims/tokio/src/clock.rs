//! The clock and the timers of a current-thread runtime.
//!
//! They are not the kernel's because this clock can be paused and advanced while the rest of the
//! simulation goes on, and because these timers fire only while the runtime is being driven.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Waker;
use std::time::{Duration, Instant};

use crate::park::Notify;
use crate::{lock, misuse};

/// Names a timer. Timers fire in this order: by when they are due, then by when they were set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TimerKey(Instant, u64);

/// What a runtime with nothing to do is waiting for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Idle {
    /// A wake, since there is no timer.
    Wake,
    /// A timer this far ahead on a running clock.
    Timer(Duration),
    /// A timer this far ahead on a paused clock, which it will never reach by itself.
    PausedTimer(Duration),
}

#[derive(Clone, Copy, Debug)]
enum Hands {
    /// Never paused: std's clock.
    True,
    Paused(Instant),
    Resumed {
        from: Instant,
        at: Instant,
    },
}

#[derive(Debug)]
struct State {
    hands: Hands,
    timers: BTreeMap<TimerKey, Waker>,
    timers_set: u64,
}

#[derive(Debug)]
pub(crate) struct Clock {
    /// Where the millisecond grid starts.
    origin: Instant,
    /// Tells a parked driver that it has to look again.
    driver: Arc<Notify>,
    turns: AtomicU64,
    state: Mutex<State>,
}

impl Clock {
    pub(crate) fn new(start_paused: bool, driver: Arc<Notify>) -> Self {
        let origin = Instant::now();
        let hands = if start_paused { Hands::Paused(origin) } else { Hands::True };
        let state = Mutex::new(State { hands, timers: BTreeMap::new(), timers_set: 0 });
        Self { origin, driver, turns: AtomicU64::new(0), state }
    }

    pub(crate) fn now(&self) -> Instant {
        match self.hands() {
            Hands::True => Instant::now(),
            Hands::Paused(now) => now,
            Hands::Resumed { from, at } => from + at.elapsed(),
        }
    }

    pub(crate) fn is_paused(&self) -> bool {
        matches!(self.hands(), Hands::Paused(_))
    }

    #[track_caller]
    pub(crate) fn pause(&self) {
        assert!(!self.is_paused(), "{}", misuse::ALREADY_PAUSED);
        self.set_hands(Hands::Paused(self.now()));
    }

    #[track_caller]
    pub(crate) fn resume(&self) {
        assert!(self.is_paused(), "{}", misuse::NOT_PAUSED);
        self.set_hands(Hands::Resumed { from: self.now(), at: Instant::now() });
    }

    pub(crate) fn advance(&self, duration: Duration) {
        assert!(self.is_paused(), "{}", misuse::NOT_PAUSED);
        self.set_hands(Hands::Paused(self.now() + duration));
    }

    /// Has the driver look again whether a paused clock may jump.
    pub(crate) fn job_ended(&self) {
        self.driver.notify_one();
    }

    /// The first line of the millisecond grid that is not before `deadline`.
    pub(crate) fn on_grid(&self, deadline: Instant) -> Instant {
        self.origin.checked_add(whole_milliseconds(deadline - self.origin)).unwrap_or(deadline)
    }

    /// Sets a timer, or gives the one named by `key` a new waker.
    pub(crate) fn set(&self, key: Option<TimerKey>, due: Instant, waker: &Waker) -> TimerKey {
        let mut state = lock(&self.state);
        state.timers_set += 1;
        let key = key.unwrap_or(TimerKey(due, state.timers_set));
        let replaced = state.timers.insert(key, sim_kernel::keep_waker(waker));
        drop(state);
        if replaced.is_none() {
            self.driver.notify_one();
        }
        key
    }

    /// Removes a timer, and returns its waker unless it has fired.
    pub(crate) fn cancel(&self, key: TimerKey) -> Option<Waker> {
        let mut state = lock(&self.state);
        let (waker, was_last) = (state.timers.remove(&key), state.timers.is_empty());
        drop(state);
        // A driver that slept on would make a deadlock look like a time limit.
        if was_last && waker.is_some() {
            self.driver.notify_one();
        }
        waker
    }

    pub(crate) fn idle(&self) -> Idle {
        let Some(due) = self.next_due() else { return Idle::Wake };
        let ahead = due - self.now();
        if self.is_paused() && !ahead.is_zero() {
            Idle::PausedTimer(ahead)
        } else {
            Idle::Timer(ahead)
        }
    }

    /// How often the driver has looked at its timers, which is when tokio's also asks epoll.
    pub(crate) fn turns(&self) -> u64 {
        self.turns.load(Relaxed)
    }

    pub(crate) fn wake_at_next_turn(&self, waker: &Waker) {
        self.set(None, self.origin, waker);
    }

    /// Wakes whoever waits for a timer that is due.
    pub(crate) fn turn(&self) {
        self.turns.fetch_add(1, Relaxed);
        if self.next_due().is_some() {
            let now = self.now();
            self.fire_while(|due| due <= now);
        }
    }

    /// Wakes whoever waits for any timer, to find that the runtime is gone.
    pub(crate) fn fire_all(&self) {
        self.fire_while(|_| true);
    }

    fn fire_while(&self, is_due: impl Fn(Instant) -> bool) {
        while self.next_due().is_some_and(&is_due) {
            let timer = lock(&self.state).timers.pop_first();
            timer.into_iter().for_each(|(_, waker)| waker.wake());
        }
    }

    fn next_due(&self) -> Option<Instant> {
        lock(&self.state).timers.first_key_value().map(|(key, _)| key.0)
    }

    fn hands(&self) -> Hands {
        lock(&self.state).hands
    }

    fn set_hands(&self, hands: Hands) {
        lock(&self.state).hands = hands;
        self.driver.notify_one();
    }
}

/// Rounds up to tokio's resolution.
#[inline]
pub(crate) fn whole_milliseconds(duration: Duration) -> Duration {
    const NANOS: u32 = 1_000_000;
    let short = (NANOS - duration.subsec_nanos() % NANOS) % NANOS;
    duration.saturating_add(Duration::new(0, short))
}
