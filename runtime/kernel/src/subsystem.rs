//! State that other crates keep in a simulation, such as the network.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use crate::context::{OnDrop, sim};
use crate::waker::Target;
use crate::{End, ProcessId};

/// A part of the simulated world. Each run makes its own, when it is first used.
pub trait Subsystem: Any {
    /// A host has booted.
    fn process_started(&mut self, _process: ProcessId) {}

    /// A process has died. None of its destructors has run yet. A power cut on a host whose
    /// process has already died is reported too, for that same process.
    fn process_ended(&mut self, _process: ProcessId, _how: End) {}

    /// Lines to add to the report of a failure.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

type Shared = Rc<RefCell<dyn Subsystem>>;

#[derive(Default)]
pub(crate) struct Subsystems {
    all: RefCell<Vec<(TypeId, Shared)>>,
    /// How many are borrowed.
    depth: Cell<u32>,
    to_wake: RefCell<VecDeque<Waker>>,
}

impl Subsystems {
    #[inline(always)]
    fn get<S: Subsystem + Default>(&self) -> *const RefCell<S> {
        for (id, found) in self.all.borrow().iter() {
            if *id == TypeId::of::<S>() {
                return Rc::as_ptr(found).cast();
            }
        }
        self.make::<S>()
    }

    #[cold]
    fn make<S: Subsystem + Default>(&self) -> *const RefCell<S> {
        let made = Rc::new(RefCell::new(S::default()));
        self.all.borrow_mut().push((TypeId::of::<S>(), made.clone()));
        Rc::as_ptr(&made)
    }

    #[inline(always)]
    fn enter<S: ?Sized, R>(&self, subsystem: &RefCell<S>, f: impl FnOnce(&mut S) -> R) -> R {
        let result = {
            let depth = self.depth.replace(self.depth.get() + 1);
            let _leave = OnDrop(|| self.depth.set(depth));
            f(&mut *subsystem.borrow_mut())
        };
        if !self.to_wake.borrow().is_empty() {
            self.wake_if_unused();
        }
        result
    }

    #[inline(never)]
    fn wake_if_unused(&self) {
        while !self.are_in_use() {
            let Some(waker) = self.to_wake.borrow_mut().pop_front() else { break };
            waker.wake();
        }
    }

    #[inline]
    pub(crate) fn are_in_use(&self) -> bool {
        self.depth.get() > 0
    }

    /// Visits them in the order in which they were first used.
    pub(crate) fn each(&self, mut f: impl FnMut(&mut dyn Subsystem)) {
        for index in 0.. {
            let Some((_, subsystem)) = self.all.borrow().get(index).cloned() else { break };
            self.enter(&*subsystem, |subsystem| f(subsystem));
        }
    }

    /// Dropping one may use another, and so make it anew.
    pub(crate) fn clear(&self) {
        assert!(!self.are_in_use());
        while let Some(last) = { self.all.borrow_mut().pop() } {
            drop(last);
        }
    }
}

/// Lends this run's `S` to `f`, which is not charged as the user's work.
///
/// `f` may call the kernel and use other subsystems. It must not block, use `S` again, or run
/// the user's code, wakers included: see [`wake_later`].
#[inline(always)]
#[track_caller]
pub fn with<S: Subsystem + Default, R>(f: impl FnOnce(&mut S) -> R) -> R {
    let sim = sim();
    let _restart = sim.pause_stopwatch();
    // SAFETY: it was found by its type, and `clear` frees none while any is in use.
    sim.subsystems.enter(unsafe { &*sim.subsystems.get::<S>() }, f)
}

/// Wakes `waker` as soon as that is safe: no later than when the outermost [`with`] returns, or
/// the event that called it.
pub fn wake_later(waker: Waker) {
    let sim = sim();
    if !sim.subsystems.are_in_use() {
        return waker.wake();
    }
    match Target::take(waker, sim.id) {
        Ok(target) => {
            let mut world = sim.world();
            if world.running.is_none() {
                // The loop may be able to start it at once.
                return world.to_wake.push_back(target.waker());
            }
            world.wake(target);
            if !world.to_wake.is_empty() {
                sim.subsystems.to_wake.borrow_mut().append(&mut world.to_wake);
            }
        }
        Err(waker) => sim.subsystems.to_wake.borrow_mut().push_back(waker),
    }
}
