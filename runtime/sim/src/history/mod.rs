//! Checks that what clients saw could have come from a single copy of the system.
//!
//! Describe that copy as a [`Model`], record each call in a [`History`], and
//! [`check`](History::check) that the history is linearizable.
//!
//! ```
//! use sim::history::{History, Model};
//!
//! #[derive(Clone, Default, PartialEq, Eq, Hash)]
//! struct Counter(u64);
//!
//! impl Model for Counter {
//!     type Op = u64;
//!     type Answer = u64;
//!
//!     fn apply(&mut self, amount: &u64) -> u64 {
//!         self.0 += amount;
//!         self.0
//!     }
//! }
//!
//! # sim::Builder::new().run(|| async {
//! let history = History::new(Counter(0));
//! history.begin(1).end(1);
//! // It timed out, so it may take effect at any time, or never.
//! drop(history.begin(10));
//! history.begin(1).end(2);
//! history.begin(1).end(13);
//! history.check();
//! # }).unwrap();
//! ```

mod blame;
mod search;

use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::hash::Hash;
use std::panic::Location;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use search::{Span, Undecided};
use sim_kernel::trace::{self, Mark};
use sim_kernel::{HostId, Time, clock, host, require};

/// The state of one copy of the system, which serves one call at a time.
pub trait Model: Clone + Eq + Hash + 'static {
    /// What a client asks.
    type Op: Debug;
    /// What it is told.
    type Answer: Debug + PartialEq;

    /// Carries out `op`.
    fn apply(&mut self, op: &Self::Op) -> Self::Answer;

    /// Calls with different keys do not affect one another, and are checked apart. That is much
    /// faster. By default all have one key.
    fn key(_op: &Self::Op) -> impl Ord {}
}

/// The calls that clients have made. Clones record into the same history, from any host.
///
/// Calls that are still unchecked when the test's body returns are checked then.
pub struct History<M: Model> {
    record: Arc<Mutex<Record<M>>>,
    made_at: &'static Location<'static>,
}

struct Record<M: Model> {
    initial: M,
    calls: Vec<Recorded<M>>,
    /// Counts beginnings and ends, of which many may share an instant.
    events: usize,
    checked_events: usize,
}

struct Recorded<M: Model> {
    op: M::Op,
    host: HostId,
    began: (usize, Time),
    answer: Option<(M::Answer, usize, Time)>,
    is_refused: bool,
}

/// A call that is under way. If it is dropped, its outcome is unknown: it may take effect at any
/// later time, or never. That is right for a timeout, a broken connection or a client that crashes.
#[must_use = "a call that is dropped has an unknown outcome"]
pub struct Call<M: Model> {
    history: History<M>,
    index: usize,
}

impl<M: Model> History<M> {
    /// An empty history of a system that starts as `initial`.
    #[track_caller]
    pub fn new(initial: M) -> Self {
        let record = Record { initial, calls: Vec::new(), events: 0, checked_events: 0 };
        Self { record: Arc::new(Mutex::new(record)), made_at: Location::caller() }
    }

    /// Records that the caller is about to ask for `op`.
    #[track_caller]
    pub fn begin(&self, op: M::Op) -> Call<M> {
        require("`History::begin`");
        let (host, (mut record, began)) = (host::current(), self.event());
        record.calls.push(Recorded { op, host, began, answer: None, is_refused: false });
        Call { history: self.clone(), index: record.calls.len() - 1 }
    }

    /// Fails the run unless the calls so far can be put in an order that keeps each between its
    /// beginning and its end, and in which the model gives their answers.
    ///
    /// The report and the timeline show a few calls that cannot. A history that has too many
    /// orders to try fails the run too.
    #[track_caller]
    pub fn check(&self) {
        require("`History::check`");
        self.check_at(Location::caller());
    }

    fn check_rest(&self) {
        let is_checked = |record: MutexGuard<Record<M>>| record.events == record.checked_events;
        if !is_checked(self.lock()) {
            self.check_at(self.made_at);
        }
    }

    fn check_at(&self, place: &Location) {
        let now = clock::read();
        let mut record = self.lock();
        record.checked_events = record.events;
        let mut by_key = BTreeMap::<_, Vec<_>>::new();
        for call in record.calls.iter().filter(|call| !call.is_refused) {
            by_key.entry(M::key(&call.op)).or_default().push(call);
        }
        let complaint = by_key.values().find_map(|calls| complain(&record.initial, calls, now));
        drop(by_key);
        drop(record);
        if let Some(complaint) = complaint {
            sim_kernel::fail(format!("the history checked at {place} {complaint}"));
        }
    }

    /// The clock is read first, since that may let other threads run.
    fn event(&self) -> (MutexGuard<'_, Record<M>>, (usize, Time)) {
        let (now, mut record) = (clock::read(), self.lock());
        if record.events == record.checked_events {
            let this = self.clone();
            sim_kernel::before_passing(move || this.check_rest());
        }
        record.events += 1;
        let event = (record.events, now);
        (record, event)
    }

    fn lock(&self) -> MutexGuard<'_, Record<M>> {
        self.record.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<M: Model> Call<M> {
    /// Records the answer.
    #[track_caller]
    pub fn end(self, answer: M::Answer) {
        require("`Call::end`");
        let (mut record, (event, now)) = self.history.event();
        record.calls[self.index].answer = Some((answer, event, now));
    }

    /// Records that the call is certain to have had no effect, as when no connection was made.
    #[track_caller]
    pub fn refused(self) {
        require("`Call::refused`");
        let (mut record, _) = self.history.event();
        record.calls[self.index].is_refused = true;
    }
}

/// What is wrong with `calls`, if anything is.
fn complain<M: Model>(initial: &M, calls: &[&Recorded<M>], now: Time) -> Option<String> {
    let spans: Vec<_> = calls.iter().map(|call| call.span()).collect();
    let blame = match blame::find(initial, &spans) {
        Ok(blame) => blame?,
        Err(Undecided) => {
            let unknown = calls.iter().filter(|call| call.answer.is_none()).count();
            return Some(format!(
                "has too many orders to try\n  {} calls share a key, and {unknown} have an unknown \
                 outcome. Give the model a `key`, or have fewer calls overlap.",
                calls.len()
            ));
        }
    };
    let given = match blame.given {
        0 => String::new(),
        count => format!(", after the first {count}"),
    };
    let mut text = format!(
        "is not linearizable\n  No order of these {} of {} calls gives their answers{given}, \
         whichever others take effect:",
        blame.calls.len(),
        calls.len(),
    );
    for call in blame.calls.into_iter().map(|index| calls[index]) {
        let (host, start) = (call.host, call.began.1);
        let (answer, end) = call.answer.as_ref().map(|(answer, _, end)| (answer, *end)).unzip();
        let answer = answer.map_or("?".to_owned(), |answer| format!("{answer:?}"));
        let (what, end) = (format!("{:?} -> {answer}", call.op), end.unwrap_or(now));
        trace::mark(&Mark::Call { host, start, end, text: format_args!("{what}") });
        text += &format!("\n    {start} to {end}  on {:?}: {what}", host::name(host));
    }
    Some(text)
}

impl<M: Model> Recorded<M> {
    fn span(&self) -> Span<'_, M> {
        let answer = self.answer.as_ref().map(|(answer, ended, _)| (answer, *ended));
        Span { op: &self.op, began: self.began.0, answer }
    }
}

impl<M: Model> Clone for History<M> {
    fn clone(&self) -> Self {
        Self { record: self.record.clone(), made_at: self.made_at }
    }
}

impl<M: Model> Debug for History<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("History").field("calls", &self.lock().calls.len()).finish()
    }
}

impl<M: Model> Debug for Call<M> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_tuple("Call").field(&self.history.lock().calls[self.index].op).finish()
    }
}
