//! What a description is ready for, and who wants to know.
//!
//! The model keeps the level up to date and announces edges. `poll` reads the level; edge-triggered
//! epoll and tokio compare edge counts.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use sim_kernel::{Time, clock, wake_later};
use smallvec::SmallVec;

use super::lines::{Lines, Party};
use super::{Errno, Restart, Result};

bitflags::bitflags! {
    /// A set of `poll` events. `EPOLL*` and `POLL*` use the same bits.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Ready: u16 {
        /// A read would not block.
        const IN = (libc::POLLIN | libc::POLLRDNORM) as u16;
        /// A write would not block.
        const OUT = (libc::POLLOUT | libc::POLLWRNORM) as u16;
        /// There is urgent data.
        const PRI = libc::POLLPRI as u16;
        /// An error is pending. Reported whatever the interest.
        const ERR = libc::POLLERR as u16;
        /// Both directions are closed. Reported whatever the interest.
        const HUP = libc::POLLHUP as u16;
        /// The peer will send no more.
        const RDHUP = libc::POLLRDHUP as u16;
        /// The descriptor is not open.
        const NVAL = libc::POLLNVAL as u16;
    }
}

impl Ready {
    /// No event.
    pub const NONE: Self = Self::empty();

    const ALWAYS: Self = Self::ERR.union(Self::HUP).union(Self::NVAL);
    const READING: Self = Self::IN.union(Self::PRI).union(Self::RDHUP);

    /// The set if `condition` holds, else nothing.
    #[inline(always)]
    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }

    /// The events that someone with this `interest` is told of.
    pub fn reported_to(self, interest: Self) -> Self {
        self.intersection(interest.union(Self::ALWAYS))
    }
}

/// How long a call may block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Not at all.
    Never,
    /// Until this moment.
    Until(Time),
    /// As long as it takes.
    Forever,
}

impl Wait {
    /// A wait of `timeout` from now, or for ever if there is none.
    pub fn at_most(timeout: Option<Duration>) -> Self {
        match timeout {
            None => Self::Forever,
            Some(Duration::ZERO) => Self::Never,
            Some(timeout) => Self::Until(clock::after(timeout)),
        }
    }

    fn restart(self) -> Restart {
        if self == Self::Forever { Restart::IfAsked } else { Restart::Never }
    }

    /// The moment at which a blocked call gives up.
    pub fn deadline(self) -> Option<Time> {
        match self {
            Self::Never => Some(Time::ZERO),
            Self::Until(deadline) => Some(deadline),
            Self::Forever => None,
        }
    }
}

/// Tells one watcher of a description from another. Keys are only compared for equality, so the
/// address of something that the watcher owns will do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchKey(pub usize);

impl WatchKey {
    /// The key made of the address of `owner`, which must not be zero-sized.
    pub fn of<T>(owner: &T) -> Self {
        Self(std::ptr::from_ref(owner).addr())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    NextEdge,
    EveryEdge,
    /// A thread of this process is blocked in a call, or has yet to return from it.
    BlockedCall(libc::pid_t),
}

struct Watcher {
    key: WatchKey,
    interest: Ready,
    purpose: Purpose,
    waker: Waker,
}

/// Most descriptions only ever have one, and there may be very many of them.
type Watchers = SmallVec<[Watcher; 1]>;

#[inline(always)]
fn remove(watchers: &mut Watchers, at: usize) -> Watcher {
    if at + 1 == watchers.len() { watchers.pop().expect("it has one") } else { watchers.remove(at) }
}

/// The readiness of one description.
#[derive(Default)]
pub struct Readiness {
    level: Cell<Ready>,
    /// Whether a blocked call has ever kept its file open.
    pub(super) was_kept: Cell<bool>,
    read_edges: Cell<u32>,
    write_edges: Cell<u32>,
    fault_edges: Cell<u32>,
    watchers: RefCell<Watchers>,
    lines: OnceCell<Box<RefCell<Lines>>>,
}

impl Readiness {
    /// Starts at `level`.
    pub fn new(level: Ready) -> Self {
        Self { level: Cell::new(level), ..Self::default() }
    }

    /// What holds now. [`Ready::NVAL`] once the description is closed.
    #[inline(always)]
    pub fn level(&self) -> Ready {
        self.level.get()
    }

    /// A number that changes with every edge that concerns `interest`.
    #[inline]
    pub fn edges(&self, interest: Ready) -> u32 {
        let count = |edges: &Cell<u32>, kind| edges.get() * u32::from(interest.intersects(kind));
        (self.fault_edges.get())
            .wrapping_add(count(&self.read_edges, Ready::READING))
            .wrapping_add(count(&self.write_edges, Ready::OUT))
    }

    /// Sets the level. Events that were not there before are edges, and so are those of `renewed`
    /// that hold: more data for a reader who had some already, say.
    ///
    /// Call it while the OS is lent, which puts off the wakes until it is given back.
    pub fn set(&self, level: Ready, renewed: Ready) {
        self.set_and_wake(level, renewed, wake_later);
    }

    /// Like [`set`](Self::set), but hands each watcher's waker to `wake`, which must put it off.
    #[inline]
    pub fn set_and_wake(&self, level: Ready, renewed: Ready, wake: impl Fn(Waker)) {
        let before = self.level.replace(level);
        let edges = level.difference(before.difference(renewed));
        if !edges.is_empty() {
            self.announce(edges, wake);
        }
    }

    /// Has whoever waits for `events` look again, though the level is as it was.
    pub fn nudge(&self, events: Ready) {
        self.announce(events, wake_later);
    }

    /// Wakes `waker` once, at the next edge that concerns `interest`. Replaces what `key` asked
    /// for before.
    pub fn watch(&self, key: WatchKey, interest: Ready, waker: &Waker) {
        self.add(key, interest, Purpose::NextEdge, waker);
    }

    /// Like [`watch`](Self::watch), but for every edge until [`unwatch`](Self::unwatch).
    pub fn subscribe(&self, key: WatchKey, interest: Ready, waker: &Waker) {
        self.add(key, interest, Purpose::EveryEdge, waker);
    }

    /// Forgets what `key` asked for.
    pub fn unwatch(&self, key: WatchKey) {
        let mut watchers = self.watchers.borrow_mut();
        let removed =
            watchers.iter().position(|w| w.key == key).map(|at| remove(&mut watchers, at));
        // Dropping a waker may drop its task, and with it a watcher of this very description.
        drop(watchers);
        drop(removed);
    }

    /// Ends every [`watch`](Self::watch) with a wake, though nothing has changed.
    pub fn wake_watchers(&self) {
        let (lasting, ended) =
            self.watchers.take().into_iter().partition(|w| w.purpose == Purpose::EveryEdge);
        self.watchers.replace(lasting);
        ended.into_iter().for_each(|watcher| wake_later(watcher.waker));
    }

    /// Repeats `attempt` until it gives something other than `EAGAIN`, blocking the thread between
    /// attempts until the next edge. `what` names the call in a deadlock report. A signal's handler
    /// ends a wait that has a timeout, and any other unless it has `SA_RESTART`.
    pub fn retry<T>(
        &self,
        what: &'static str,
        interest: Ready,
        wait: Wait,
        attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        self.retry_with(what, interest, (wait, wait.restart()), attempt)
    }

    /// Like [`retry`](Self::retry), with another rule for signals.
    pub fn retry_with<T>(
        &self,
        what: &'static str,
        interest: Ready,
        rules: (Wait, Restart),
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let block = |seen, rules| self.block_until_edge(what, interest, seen, rules);
        self.repeat(interest, rules, block, || attempt().map(Some))
    }

    /// Like [`retry`](Self::retry), for input that any caller would take. They are served in order.
    pub fn retry_in_turn<T>(
        &self,
        what: &'static str,
        wait: Wait,
        mut attempt: impl FnMut() -> Result<T>,
    ) -> Result<T> {
        let block = |seen, rules| self.block_until_turn(what, seen, rules);
        let outcome = self.repeat(Ready::IN, (wait, wait.restart()), block, || attempt().map(Some));
        self.pass_turn();
        outcome
    }

    /// Like [`retry`](Self::retry), for a call that moves its bytes in parts. `part` says whether
    /// it was the last. Once one has been moved, any handler ends the call.
    pub fn transfer(
        &self,
        what: &'static str,
        interest: Ready,
        wait: Wait,
        mut part: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        let block = |seen, rules| self.block_until_edge(what, interest, seen, rules);
        self.repeat(interest, (wait, wait.restart()), block, || Ok(part()?.then_some(())))
    }

    fn repeat<T>(
        &self,
        interest: Ready,
        (wait, mut restart): (Wait, Restart),
        mut block: impl FnMut(u32, (Wait, Restart)) -> Result<()>,
        mut attempt: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        let outcome = loop {
            // The attempt itself may set off the edge, as a handshake over loopback does.
            let seen = self.edges(interest);
            match attempt() {
                Ok(Some(done)) => break Ok(done),
                Ok(None) => {
                    restart = Restart::Never;
                    continue;
                }
                Err(Errno::AGAIN) if wait != Wait::Never => {}
                Err(errno) => break Err(errno),
            }
            match block(seen, (wait, restart)) {
                Err(errno) => break Err(errno),
                Ok(()) if self.level().intersects(Ready::NVAL) => break Err(Errno::BADF),
                Ok(()) => {}
            }
        };
        self.call_returned();
        outcome
    }

    /// Like [`watch`](Self::watch) for a blocked call, which keeps the file open until
    /// [`unwatch`](Self::unwatch) and [`call_returned`](Self::call_returned).
    pub(super) fn watch_in_call(&self, key: WatchKey, interest: Ready, waker: &Waker) {
        self.add(key, interest, Purpose::BlockedCall(crate::owner_pid()), waker);
    }

    pub(super) fn call_returned(&self) {
        if self.was_kept.get() {
            crate::with_descriptors(|table| table.call_returned(self));
        }
    }

    /// Whether a thread of the process `pid` is blocked in a call on it.
    pub(super) fn blocks(&self, pid: libc::pid_t) -> bool {
        self.watchers.borrow().iter().any(|it| it.purpose == Purpose::BlockedCall(pid))
            || self.lines.get().is_some_and(|lines| lines.borrow().has(pid))
    }

    /// Gives `EAGAIN` if the time ran out first.
    fn block_until_edge(
        &self,
        what: &'static str,
        interest: Ready,
        seen: u32,
        (wait, restart): (Wait, Restart),
    ) -> Result<()> {
        let key = WatchKey::of(&seen);
        let edge = poll_fn(|context| {
            if self.edges(interest) != seen {
                return Poll::Ready(());
            }
            self.watch_in_call(key, interest, context.waker());
            Poll::Pending
        });
        let came = crate::block_on(what, wait.deadline(), restart, edge);
        self.unwatch(key);
        came?.ok_or(Errno::AGAIN)
    }

    fn block_until_turn(
        &self,
        what: &'static str,
        seen: u32,
        (wait, restart): (Wait, Restart),
    ) -> Result<()> {
        let party = Party { process: crate::current_pid(), owner: crate::owner_pid() };
        let (lines, mut ticket) = (self.lines.get_or_init(Box::default), None);
        let turn = poll_fn(|context| {
            let has_come = ticket.map_or_else(
                || self.edges(Ready::IN) != seen,
                |ticket| !lines.borrow().is_asleep(ticket),
            );
            // Its handler may take any time, and must keep nobody waiting.
            if crate::has_signal() {
                ticket.take().inspect(|&ticket| lines.borrow_mut().leave(ticket));
                self.pass_turn();
            } else if !has_come && ticket.is_none() {
                ticket = Some(lines.borrow_mut().join(party, context.waker().clone()));
            }
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        });
        let came = crate::block_on(what, wait.deadline(), restart, turn);
        ticket.inspect(|&ticket| lines.borrow_mut().leave(ticket));
        came?.ok_or(Errno::AGAIN)
    }

    /// Wakes the next in line, if there is anything left for it.
    fn pass_turn(&self) {
        if let Some(lines) = self.lines.get()
            && !self.level().reported_to(Ready::READING).is_empty()
        {
            crate::with(|_| lines.borrow_mut().next_of_idle().for_each(wake_later));
        }
    }

    /// Tells every watcher that the description has been closed, and lets go of them.
    pub(super) fn retire(&self) {
        self.set(Ready::NVAL, Ready::NONE);
        self.watchers.take();
    }

    fn add(&self, key: WatchKey, interest: Ready, purpose: Purpose, waker: &Waker) {
        let watcher = Watcher { key, interest, purpose, waker: sim_kernel::keep_waker(waker) };
        let mut watchers = self.watchers.borrow_mut();
        if let Some(known) = watchers.iter_mut().find(|known| known.key == key) {
            let _replaced = std::mem::replace(known, watcher);
            drop(watchers);
        } else {
            watchers.push(watcher);
        }
    }

    #[inline(never)]
    fn announce(&self, edges: Ready, wake: impl Fn(Waker)) {
        let count = |counter: &Cell<u32>, kind| {
            if edges.intersects(kind) {
                counter.set(counter.get().wrapping_add(1));
            }
        };
        count(&self.read_edges, Ready::READING);
        count(&self.write_edges, Ready::OUT);
        count(&self.fault_edges, Ready::ALWAYS);

        if let Some(lines) = self.lines.get()
            && edges.intersects(Ready::READING.union(Ready::ALWAYS))
        {
            lines.borrow_mut().next().for_each(&wake);
        }
        let mut watchers = self.watchers.borrow_mut();
        let mut at = 0;
        while let Some(watcher) = watchers.get(at) {
            if !edges.intersects(watcher.interest.union(Ready::ALWAYS)) {
                at += 1;
            } else if watcher.purpose != Purpose::NextEdge {
                wake(watcher.waker.clone());
                at += 1;
            } else {
                wake(remove(&mut watchers, at).waker);
            }
        }
    }
}
