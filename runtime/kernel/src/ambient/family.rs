//! Which real threads a guest may be waiting for.
//!
//! A test harness always has other threads, which have nothing to do with the guest. So threads
//! are counted by *family*: each that the main thread starts, as libtest does for a test, with all
//! that descend from it. The main thread's own family is the whole process.

use std::cell::RefCell;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex};

use super::machine;
use crate::outside;

/// How many of a family's threads are alive, and not guests.
type Family = Arc<AtomicUsize>;

static EXPECTED: AtomicBool = AtomicBool::new(false);
/// The same count for all families together.
static EVERYBODY: AtomicUsize = AtomicUsize::new(0);
/// The family of each guest. `None` is the main thread's.
static GUESTS: Mutex<Vec<Option<Family>>> = Mutex::new(Vec::new());

thread_local! {
    static OWN: RefCell<Option<Relative>> = const { RefCell::new(None) };
}

/// Says that threads of this process may join.
pub fn expect_guests() {
    EXPECTED.store(true, Relaxed);
}

/// Whether each new real thread is to be given a [`Relative`].
pub fn expects_guests() -> bool {
    EXPECTED.load(Relaxed)
}

/// A real thread's place in its family.
pub struct Relative(Family);

impl Relative {
    /// For a real thread that the caller is about to start.
    pub fn of_new_thread() -> Self {
        let own = OWN.try_with(|own| own.borrow().as_ref().map(|own| Arc::clone(&own.0)));
        let family = own.ok().flatten().unwrap_or_default();
        family.fetch_add(1, SeqCst);
        EVERYBODY.fetch_add(1, SeqCst);
        Self(family)
    }

    /// Gives it to the calling thread, until that exits or joins.
    pub fn assume(self) {
        OWN.set(Some(self));
    }
}

impl Drop for Relative {
    fn drop(&mut self) {
        let was_last = self.0.fetch_sub(1, SeqCst) == 1;
        EVERYBODY.fetch_sub(1, SeqCst);
        if was_last && super::has_begun() {
            machine::ring();
        }
    }
}

/// Stops counting the calling thread, and returns the family that it had.
pub(super) fn disown() -> Option<Family> {
    let own = OWN.try_with(RefCell::take).ok().flatten();
    own.map(|own| Arc::clone(&own.0))
}

/// A guest's entry in the list of guests.
pub(super) type Visit = scopeguard::ScopeGuard<Option<Family>, fn(Option<Family>)>;

/// Lists the calling thread as a guest until the result is dropped.
pub(super) fn visit() -> Visit {
    let family = disown();
    GUESTS.lock().unwrap().push(family.clone());
    scopeguard::guard(family, |own| {
        let address = |family: &Option<Family>| family.as_ref().map(Arc::as_ptr);
        let mut guests = GUESTS.lock().unwrap();
        let position = guests.iter().position(|family| address(family) == address(&own));
        guests.swap_remove(position.expect("a visit is listed until it ends"));
    })
}

/// Who is in the simulation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Guests {
    None,
    /// No guest has a real thread in its family.
    Alone,
    Accompanied,
}

pub(super) fn guests() -> Guests {
    let has_relatives =
        |family: &Option<Family>| family.as_deref().unwrap_or(&EVERYBODY).load(SeqCst) > 0;
    outside(|| match &GUESTS.lock().unwrap()[..] {
        [] => Guests::None,
        families if families.iter().any(has_relatives) => Guests::Accompanied,
        _ => Guests::Alone,
    })
}
