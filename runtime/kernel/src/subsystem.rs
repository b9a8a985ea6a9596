//! State that other crates keep in a simulation, such as the network.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use crate::context::{OnDrop, sim};
use crate::waker::Target;
use crate::{End, ProcessId, cpu};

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
    #[inline]
    fn get<S: Subsystem + Default>(&self) -> Shared {
        let id = TypeId::of::<S>();
        if let Some((_, found)) = self.all.borrow().iter().find(|(other, _)| *other == id) {
            return found.clone();
        }
        let made: Shared = Rc::new(RefCell::new(S::default()));
        self.all.borrow_mut().push((id, made.clone()));
        made
    }

    #[inline]
    fn enter<R>(&self, subsystem: &Shared, f: impl FnOnce(&mut dyn Subsystem) -> R) -> R {
        let result = {
            self.depth.set(self.depth.get() + 1);
            let _leave = OnDrop(|| self.depth.set(self.depth.get() - 1));
            f(&mut *subsystem.borrow_mut())
        };
        while !self.are_in_use() {
            let Some(waker) = self.to_wake.borrow_mut().pop_front() else { break };
            waker.wake();
        }
        result
    }

    #[inline]
    pub(crate) fn are_in_use(&self) -> bool {
        self.depth.get() > 0
    }

    /// Visits them in the order in which they were first used.
    pub(crate) fn each(&self, mut f: impl FnMut(&mut dyn Subsystem)) {
        for index in 0.. {
            let Some((_, subsystem)) = self.all.borrow().get(index).cloned() else { break };
            self.enter(&subsystem, &mut f);
        }
    }

    /// Dropping one may use another, and so make it anew.
    pub(crate) fn clear(&self) {
        while let Some(last) = { self.all.borrow_mut().pop() } {
            drop(last);
        }
    }
}

/// Lends this run's `S` to `f`, which is not charged as the user's work.
///
/// `f` may call the kernel and use other subsystems. It must not block, use `S` again, or run
/// the user's code, wakers included: see [`wake_later`].
#[inline]
#[track_caller]
pub fn with<S: Subsystem + Default, R>(f: impl FnOnce(&mut S) -> R) -> R {
    let subsystems = &sim().subsystems;
    cpu::uncharged(|| {
        subsystems.enter(&subsystems.get::<S>(), |subsystem| {
            f((subsystem as &mut dyn Any).downcast_mut().expect("found by its type"))
        })
    })
}

/// Wakes `waker` as soon as that is safe: no later than when the outermost [`with`] returns.
#[inline]
pub fn wake_later(waker: Waker) {
    let sim = sim();
    if !sim.subsystems.are_in_use() {
        waker.wake();
    } else if let Some(target) = Target::of(&waker, sim.id) {
        let mut world = sim.world();
        world.wake(target);
        if !world.to_wake.is_empty() {
            sim.subsystems.to_wake.borrow_mut().append(&mut world.to_wake);
        }
    } else {
        sim.subsystems.to_wake.borrow_mut().push_back(waker);
    }
}
