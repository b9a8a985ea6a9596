//! The slots in which the layers above the kernel keep their state.

use std::any::TypeId;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::task::Waker;

use crate::exclusive::Exclusive;
use crate::{End, HostId, ProcessId};

thread_local! {
    /// Whether this thread is calling the wakers that a layer has put off.
    pub(crate) static IS_WAKING: Cell<bool> = const { Cell::new(false) };
}

/// What is built on the kernel. The layers hear of a start or a death in this order.
#[derive(Clone, Copy, Debug)]
pub enum Layer {
    /// Hosts, processes, the network and files.
    Os,
    /// The real processes of traced programs.
    Programs,
    /// Tokio's runtimes, ours or the stock ones.
    Tokio,
    /// The faults that the seed draws.
    Chaos,
    /// `buggify!`.
    Probes,
}

/// What of a host both the test and a layer may change.
#[derive(Clone, Copy, Debug)]
pub enum Aspect {
    /// Whether it is up.
    Life,
    /// Whether it is paused.
    Pause,
    /// How fast it is.
    Speed,
}

/// The one owner of a layer's state. Each run makes its own, when it is first used.
pub trait Owner: Default + 'static {
    /// Whose state it is.
    const LAYER: Layer;

    /// A host has booted.
    fn process_started(&self, _process: ProcessId) {}

    /// A process has died. None of its destructors has run yet. A power cut on a host whose
    /// process has already died is reported too, for that same process.
    fn process_ended(&self, _process: ProcessId, _how: End) {}

    /// The test is setting this of a host, if only to what it is already.
    fn overruled(&self, _host: HostId, _aspect: Aspect) {}

    /// Lines to add to the report of a failure.
    fn notes(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) enum News<'a> {
    Started(ProcessId),
    Ended(ProcessId, End),
    Overruled(HostId, Aspect),
    Failed { notes: &'a mut Vec<String> },
}

trait Listener {
    fn hear(&self, news: &mut News<'_>);
}

impl<O: Owner> Listener for O {
    fn hear(&self, news: &mut News<'_>) {
        match news {
            News::Started(process) => self.process_started(*process),
            News::Ended(process, how) => self.process_ended(*process, *how),
            News::Overruled(host, aspect) => self.overruled(*host, *aspect),
            News::Failed { notes } => notes.extend(self.notes()),
        }
    }
}

#[derive(Default)]
struct Slot {
    owner: RefCell<Option<Rc<dyn Listener>>>,
    /// Its type and address, so that a loan needs no count and no call.
    known: Cell<Option<(TypeId, *const ())>>,
}

#[derive(Default)]
pub(crate) struct Owners {
    slots: [Slot; Layer::Probes as usize + 1],
    /// How many loans are under way.
    depth: Cell<u32>,
    pub(crate) to_wake: Exclusive<VecDeque<Waker>>,
}

/// Puts the depth back.
struct Loan<'a>(&'a Cell<u32>, u32);

impl Drop for Loan<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.replace(self.1);
    }
}

impl Owners {
    #[inline(always)]
    pub(crate) fn lend<O: Owner, R>(&self, f: impl FnOnce(&O) -> R) -> R {
        let owner = match self.slots[O::LAYER as usize].known.get() {
            Some((kind, owner)) if kind == const { TypeId::of::<O>() } => owner as *const O,
            _ => self.make(),
        };
        // SAFETY: it is an `O`, which its slot keeps until `clear`, and no loan lasts into that.
        self.while_lent(|| f(unsafe { &*owner }))
    }

    #[cold]
    fn make<O: Owner>(&self) -> *const O {
        let (made, slot) = (Rc::new(O::default()), &self.slots[O::LAYER as usize]);
        let address = Rc::as_ptr(&made);
        assert!(slot.known.get().is_none(), "a layer has one owner");
        slot.known.set(Some((TypeId::of::<O>(), address.cast())));
        slot.owner.replace(Some(made));
        address
    }

    #[inline(always)]
    fn while_lent<R>(&self, f: impl FnOnce() -> R) -> R {
        let result = {
            let _loan = Loan(&self.depth, self.depth.replace(self.depth.get() + 1));
            f()
        };
        if !self.to_wake.borrow().is_empty() {
            self.wake_unless_lent();
        }
        result
    }

    #[inline(never)]
    fn wake_unless_lent(&self) {
        while !self.are_lent() {
            let Some(waker) = self.to_wake.borrow().pop_front() else { break };
            let _restore = scopeguard::guard(IS_WAKING.replace(true), |was| IS_WAKING.set(was));
            waker.wake();
        }
    }

    #[inline(always)]
    pub(crate) fn are_lent(&self) -> bool {
        self.depth.get() > 0
    }

    pub(crate) fn tell(&self, mut news: News<'_>) {
        for owner in self.slots.iter().filter_map(|slot| slot.owner.borrow().clone()) {
            self.while_lent(|| owner.hear(&mut news));
        }
    }

    /// Dropping one may use another, and so make it anew.
    pub(crate) fn clear(&self) {
        assert!(!self.are_lent());
        while let Some(last) = self.slots.iter().rev().find(|slot| slot.known.take().is_some()) {
            drop(last.owner.take());
        }
    }
}
