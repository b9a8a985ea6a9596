//! One descriptor's readiness, as tokio remembers it.
//!
//! As with edge-triggered epoll, every edge adds what holds then to the remembered set, and a bit
//! stays there until an operation that would block clears it. No driver runs in between: whoever
//! asks looks at the description, and waits on it directly. Only, on a current-thread runtime,
//! nothing is known of a new descriptor until that runtime has had a turn, and in `measured` wakes
//! wait for one too. While nobody drives that runtime, an edge that is awaited goes unseen.

use std::future::poll_fn;
use std::io;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::task::{Context, Poll, Wake, Waker, ready};

use sim_kernel::{Cpu, clock, cpu, process};
use sim_os::fd::{self, OpenFile, Readiness, Ready, WatchKey};

use super::simulated::{self, Watched};
use super::{
    Bits, READ_CLOSED, READABLE, READING, WRITE_CLOSED, WRITING, bits_of, interest_in, real,
};
use crate::clock::Clock;
use crate::coop;
use crate::runtime::Handle;

/// What a descriptor was ready for at some point.
#[derive(Clone, Copy, Debug)]
pub struct Event {
    /// What it was ready for.
    pub ready: Bits,
    edges: u32,
}

/// A descriptor that a runtime watches.
#[derive(Debug)]
pub struct Registration {
    fd: RawFd,
    /// `None` for a real descriptor.
    watched: Option<Watched>,
    interest: Ready,
    runtime: Handle,
    ready: AtomicUsize,
    /// The edge count that `ready` is up to date with.
    edges: AtomicU32,
    /// How often in a row a real descriptor was not ready.
    misses: AtomicU32,
    is_awaited: AtomicBool,
    /// On a current-thread runtime, how many turns its driver had taken when this was made.
    first_turn: u64,
    /// And when this was last awaited.
    awaited_turn: AtomicU64,
    reader: WatchKey,
    writer: WatchKey,
}

impl Registration {
    /// Watches `fd` for what is `wanted`, on the current runtime.
    #[track_caller]
    pub fn new(fd: RawFd, wanted: Bits) -> io::Result<Self> {
        let runtime = Handle::current();
        runtime.require_io();
        runtime.check_running()?;
        let watched = fd::is_simulated(fd).then(|| Watched::new(fd)).transpose()?;
        if watched.is_none() {
            real::check(fd)?;
        }
        if let Some(built) = runtime.built() {
            built.add_descriptor(fd)?;
        }
        let interest = interest_in(wanted);
        // One behind, so that whatever holds at first counts as an edge.
        let readiness = watched.as_ref().and_then(Watched::readiness);
        let edges = readiness.map_or(0, |now| now.edges(interest).wrapping_sub(1));
        Ok(Self {
            fd,
            watched,
            interest,
            first_turn: runtime.clock().map_or(0, Clock::turns),
            awaited_turn: 0.into(),
            runtime,
            ready: 0.into(),
            edges: edges.into(),
            misses: 0.into(),
            is_awaited: false.into(),
            reader: simulated::new_key(),
            writer: simulated::new_key(),
        })
    }

    /// Stops watching. Call it before the descriptor is closed.
    pub fn deregister(&mut self) {
        self.unwatch(self.reader);
        self.unwatch(self.writer);
        self.watched = None;
        let fd = std::mem::replace(&mut self.fd, -1);
        if let Some(built) = self.runtime.built() {
            built.remove_descriptor(fd);
        }
    }

    fn unwatch(&self, key: WatchKey) {
        match self.readiness() {
            Some(readiness) => readiness.unwatch(key),
            None => real::unwatch(self.fd, key),
        }
    }

    #[inline]
    pub(super) fn file(&self) -> Option<&OpenFile> {
        self.watched.as_ref()?.file()
    }

    #[inline]
    fn readiness(&self) -> Option<&Readiness> {
        self.watched.as_ref()?.readiness()
    }

    /// Remembers `ready` without having seen it.
    // What changes `ready` is never inlined: in an instrumented crate it could be preempted.
    #[inline(never)]
    pub fn assume(&self, ready: Bits) {
        self.ready.store(self.ready.load(Relaxed) | ready, Relaxed);
    }

    #[inline]
    fn forget(&self, ready: Bits) {
        self.ready.store(self.ready.load(Relaxed) & !ready, Relaxed);
    }

    /// Whether a read could only find that it would block.
    #[inline]
    pub fn is_drained(&self) -> bool {
        self.readiness().is_some_and(|now| (now.level() | Ready::OUT) == Ready::OUT)
    }

    /// Skips such a read. Not for the program's own operations, which may have data elsewhere.
    #[inline(never)]
    pub(super) fn forget_if_drained(&self) {
        if self.is_drained() {
            self.forget(READABLE);
        }
    }

    /// Forgets what `event` reported, unless there has been an edge since. Closing is for ever.
    #[inline(never)]
    pub fn clear(&self, event: Event) {
        if event.edges == self.edges.load(Relaxed) {
            self.forget(event.ready & !(READ_CLOSED | WRITE_CLOSED));
        }
    }

    /// Polls for reading. Only the latest caller is woken.
    #[inline(never)]
    pub fn poll_read_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        coop::charge(cx, |cx| self.poll_ready(READING, self.reader, cx.waker()))
    }

    /// Polls for writing. Only the latest caller is woken.
    #[inline(never)]
    pub fn poll_write_ready(&self, cx: &mut Context<'_>) -> Poll<io::Result<Event>> {
        coop::charge(cx, |cx| self.poll_ready(WRITING, self.writer, cx.waker()))
    }

    /// Waits for any of `wanted`. Any number of callers may wait at once.
    pub async fn ready(&self, wanted: Bits) -> io::Result<Event> {
        let mut waiter = Waiter { of: self, wanted, has_waited: false };
        poll_fn(|cx| waiter.poll(cx)).await
    }

    /// Repeats a read until it does not block.
    pub fn poll_read_io<R>(
        &self,
        cx: &mut Context<'_>,
        mut read: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        self.forget_if_drained();
        self.poll_io(cx, Self::poll_read_ready, |_| read())
    }

    /// Repeats a write until it does not block.
    pub fn poll_write_io<R>(
        &self,
        cx: &mut Context<'_>,
        mut write: impl FnMut() -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        self.poll_io(cx, Self::poll_write_ready, |_| write())
    }

    /// Repeats `operation` whenever `poll_ready` allows, until it does not block.
    #[inline(always)]
    pub(super) fn poll_io<R>(
        &self,
        cx: &mut Context<'_>,
        poll_ready: fn(&Self, &mut Context<'_>) -> Poll<io::Result<Event>>,
        mut operation: impl FnMut(Event) -> io::Result<R>,
    ) -> Poll<io::Result<R>> {
        loop {
            let event = ready!(poll_ready(self, cx))?;
            if let Some(outcome) = self.unless_blocked(event, operation(event)) {
                return Poll::Ready(outcome);
            }
        }
    }

    /// Tries `operation` once, if the descriptor is ready for any of `wanted`.
    pub fn try_io<R>(
        &self,
        wanted: Bits,
        operation: impl FnOnce() -> io::Result<R>,
    ) -> io::Result<R> {
        self.ready_now(wanted)
            .and_then(|event| self.unless_blocked(event, operation()))
            .unwrap_or_else(|| Err(io::ErrorKind::WouldBlock.into()))
    }

    #[inline(never)]
    fn ready_now(&self, wanted: Bits) -> Option<Event> {
        self.look(wanted, None)
    }

    /// Repeats `operation` whenever any of `wanted` holds, until it does not block.
    pub async fn async_io<R>(
        &self,
        wanted: Bits,
        mut operation: impl FnMut() -> io::Result<R>,
    ) -> io::Result<R> {
        let mut waiter = Waiter { of: self, wanted, has_waited: false };
        let poll = |cx: &mut Context<'_>| loop {
            let event = ready!(waiter.poll(cx))?;
            ready!(coop::charge(cx, |_| Poll::Ready(())));
            if let Some(outcome) = self.unless_blocked(event, operation()) {
                return Poll::Ready(outcome);
            }
        };
        poll_fn(poll).await
    }

    #[inline(always)]
    fn unless_blocked<R>(&self, event: Event, outcome: io::Result<R>) -> Option<io::Result<R>> {
        if outcome.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.clear(event);
            return None;
        }
        Some(outcome)
    }

    #[inline(always)]
    fn poll_ready(&self, wanted: Bits, key: WatchKey, waker: &Waker) -> Poll<io::Result<Event>> {
        self.runtime.check_running()?;
        let event = self.look(wanted, Some((key, waker)));
        event.map_or(Poll::Pending, |event| Poll::Ready(Ok(event)))
    }

    /// What of `wanted` the descriptor is ready for. If nothing, `waiter` is woken when that may
    /// have changed.
    #[inline(always)]
    fn look(&self, wanted: Bits, waiter: Option<(WatchKey, &Waker)>) -> Option<Event> {
        self.runtime.join();
        let Some(watched) = &self.watched else { return self.look_at_real(wanted, waiter) };
        // If the world is only microseconds behind, a waiter is woken for what happens in those,
        // which is cheaper than suspending it.
        if waiter.is_none() || !cpu::is_nearly_caught_up() {
            catch_up()?;
        }
        let readiness = watched.readiness()?;
        let (edges, known) = (readiness.edges(self.interest), self.ready.load(Relaxed) & wanted);
        let found = match edges == self.edges.load(Relaxed) {
            true if known == 0 => Found::Nothing,
            true => Found::Ready(Event { ready: known, edges }),
            false if self.is_held_up(waiter) => match known {
                0 => Found::TooSoon,
                ready => Found::Ready(Event { ready, edges: self.edges.load(Relaxed) }),
            },
            false => self.learn(readiness.level(), edges, wanted, waiter),
        };
        if let (Found::Nothing, Some((key, waker))) = (&found, waiter) {
            self.is_awaited.store(true, Relaxed);
            self.awaited_turn.store(self.runtime.clock().map_or(0, Clock::turns), Relaxed);
            let delayed = self.through_driver(waker);
            readiness.watch(key, interest_in(wanted), delayed.as_ref().unwrap_or(waker));
        }
        // The dead can do no I/O, and would try for ever.
        found.event().filter(|_| !process::is_dead())
    }

    /// Whether an edge that somebody has waited for goes unseen, because no thread runs the driver.
    #[inline]
    fn is_held_up(&self, waiter: Option<(WatchKey, &Waker)>) -> bool {
        let Some((_, waker)) = waiter.filter(|_| self.is_awaited.load(Relaxed)) else {
            return false;
        };
        if let Some(clock) = self.runtime.undriven_clock()
            && clock.turns() == self.awaited_turn.load(Relaxed)
        {
            clock.wake_at_next_turn(waker);
            return true;
        }
        let is_held_up = self.runtime.poll_driver(waker, clock::now()).is_pending();
        self.is_awaited.store(is_held_up, Relaxed);
        is_held_up
    }

    /// A busy current-thread runtime hears of I/O only at its driver's next turn. That moves
    /// latencies, so `measured` imitates it.
    #[inline]
    fn through_driver(&self, waker: &Waker) -> Option<Waker> {
        let imitates = self.runtime.clock().is_some() && cpu::mode() == Cpu::Measured;
        let wrap = || Arc::new(AtNextTurn(self.runtime.clone(), waker.clone())).into();
        imitates.then(|| cpu::uncharged(wrap))
    }

    #[cold]
    fn look_at_real(&self, wanted: Bits, waiter: Option<(WatchKey, &Waker)>) -> Option<Event> {
        catch_up()?;
        let found = self.learn(real::level(self.fd, self.interest), 0, wanted, waiter);
        match (&found, waiter) {
            (Found::Nothing, Some(waiter)) => {
                let misses = self.misses.fetch_add(1, Relaxed);
                real::watch(self.fd, interest_in(wanted) & self.interest, waiter, misses);
            }
            _ => self.misses.store(0, Relaxed),
        }
        found.event()
    }

    /// Remembers `news`, which holds as of `edges`, and looks for `wanted` in all that is known.
    fn learn(
        &self,
        news: Ready,
        edges: u32,
        wanted: Bits,
        waiter: Option<(WatchKey, &Waker)>,
    ) -> Found {
        let news = bits_of(news.reported_to(self.interest));
        let unturned = self.runtime.clock().filter(|clock| clock.turns() == self.first_turn);
        if unturned.is_none() {
            self.edges.store(edges, Relaxed);
            self.assume(news);
        }
        match (self.ready.load(Relaxed) & wanted, unturned) {
            (0, Some(clock)) if news & wanted != 0 => {
                waiter.inspect(|(_, waker)| clock.wake_at_next_turn(waker));
                Found::TooSoon
            }
            (0, _) => Found::Nothing,
            (ready, _) => Found::Ready(Event { ready, edges: self.edges.load(Relaxed) }),
        }
    }
}

/// `None` if the caller has died.
#[inline(never)]
fn catch_up() -> Option<()> {
    cpu::try_catch_up().ok()
}

/// One of any number of callers who wait. Its address is its key, so it must not move.
struct Waiter<'a> {
    of: &'a Registration,
    wanted: Bits,
    has_waited: bool,
}

impl Waiter<'_> {
    fn poll(&mut self, cx: &Context<'_>) -> Poll<io::Result<Event>> {
        let polled = self.of.poll_ready(self.wanted, WatchKey::of(self), cx.waker());
        self.has_waited |= polled.is_pending();
        polled
    }
}

impl Drop for Waiter<'_> {
    #[inline]
    fn drop(&mut self) {
        if self.has_waited {
            self.of.unwatch(WatchKey::of(self));
        }
    }
}

struct AtNextTurn(Handle, Waker);

impl Wake for AtNextTurn {
    fn wake(self: Arc<Self>) {
        match self.0.clock().filter(|_| !self.0.have_drivers_stopped()) {
            Some(clock) => clock.wake_at_next_turn(&self.1),
            None => self.1.wake_by_ref(),
        }
    }
}

enum Found {
    Ready(Event),
    /// It is ready, but tokio's driver would not have found that out yet.
    TooSoon,
    Nothing,
}

impl Found {
    fn event(self) -> Option<Event> {
        match self {
            Self::Ready(event) => Some(event),
            Self::TooSoon | Self::Nothing => None,
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.deregister();
    }
}
