//! State that other crates keep in a simulation, such as the network.

use std::any::{Any, TypeId};
use std::cell::RefCell;
use std::rc::Rc;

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
pub(crate) struct All {
    all: RefCell<Vec<(TypeId, Shared)>>,
}

impl All {
    #[inline(always)]
    pub(crate) fn get<S: Subsystem + Default>(&self) -> *const RefCell<S> {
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

    /// Visits them in the order in which they were first used.
    pub(crate) fn each(&self, mut f: impl FnMut(&mut dyn Subsystem)) {
        for index in 0.. {
            let Some((_, subsystem)) = self.all.borrow().get(index).cloned() else { break };
            f(&mut *subsystem.borrow_mut());
        }
    }

    /// Dropping one may use another, and so make it anew.
    pub(crate) fn clear(&self) {
        while let Some(last) = { self.all.borrow_mut().pop() } {
            drop(last);
        }
    }
}
