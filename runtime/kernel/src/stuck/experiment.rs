//! What only an experiment can tell: who holds what a task waits for, and where the tasks of
//! another executor wait.
//!
//! It takes place in a copy of the process, where every stored waker is turned into a *spy*. A task
//! that is then cancelled drops its guards and its senders, and whoever those wake was waiting for
//! it. A foreign task that is polled replaces the spy, which takes a backtrace as it is dropped.
//! So a run that ends well pays nothing, and any lock or channel will do.

use std::backtrace::Backtrace;
use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::ManuallyDrop;
use std::num::NonZeroU64;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};
use std::task::{RawWaker, RawWakerVTable, Waker};

use sim_image::Single;

use super::MAX_INSPECTED;
use super::copy::{tell, try_out};
use super::scan::Memory;
use super::task::{Waits, with_stage};
use crate::backtrace::{THREAD_ROOT, find_call};
use crate::base::{TaskId, TaskKey};
use crate::context::{Sim, sim};
use crate::join_error::JoinError;
use crate::scheduler::{self, Turn};
use crate::state::Target;
use crate::switch::switch_to;
use crate::{Waiter, outside};

/// An executor whose workers are simulated threads. It names a task by the data of its wakers.
pub trait Executor: Sync {
    /// That of its tasks' wakers, if the rest of this can be relied on. Called [`outside`].
    fn vtable(&self) -> Option<&'static RawWakerVTable>;

    /// Whether `task` looks like one that waits.
    ///
    /// # Safety
    /// `task` can be read.
    unsafe fn is_waiting(&self, task: *const ()) -> bool;

    /// Has a worker drop the future of `task`.
    ///
    /// # Safety
    /// It is one of this executor's.
    unsafe fn cancel(&self, task: *const ());

    /// The number of the task that the calling thread is polling or dropping.
    fn current(&self) -> Option<NonZeroU64>;

    /// What a backtrace says of the frame that polls a task.
    fn root(&self) -> &'static str;
}

static EXECUTOR: Single<OnceLock<&'static dyn Executor>> = Single::new(OnceLock::new());

/// Has the reports of runs that are stuck list the tasks of `executor`. The first one stays. Works
/// anywhere.
pub fn set_executor(executor: &'static dyn Executor) {
    outside(|| EXECUTOR.get_or_init(|| executor));
}

/// A task, ours or foreign, by the data of its wakers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Name(usize);

impl Name {
    pub(super) fn of(sim: &Sim, task: TaskKey) -> Name {
        Name(Target::task(sim.id, task).0 as usize)
    }

    /// The task of ours that this wakes, if only by its thread.
    fn key(self, sim: &Sim) -> Option<TaskKey> {
        let (world, target) = (sim.world(), Target(self.0 as u64));
        match target.is_thread() {
            _ if !target.is_in(sim.id) => None,
            true => world.threads()[world.threads().unpack(target.packed_key())?].task,
            false => world.tasks().unpack(target.packed_key()),
        }
    }

    fn data(self) -> *const () {
        ptr::with_exposed_provenance(self.0)
    }
}

#[derive(Default)]
pub(super) struct Findings {
    /// By host and number.
    pub(super) foreign: Vec<(Waiter, Name)>,
    pub(super) holds: BTreeSet<Hold>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Hold {
    pub(super) waiter: Name,
    pub(super) holder: Name,
    /// That of the guard, or whatever else is held. It may be empty.
    pub(super) module: String,
}

/// Finds out about the foreign tasks, and whether those and `ours` hold anything.
pub(super) fn conduct(sim: &'static Sim, ours: Vec<Name>) -> Findings {
    let mut findings = Findings::default();
    if sim.isolated && !sim.fibers.are_real_threads() {
        let told = try_out(sim, || Lab::open(sim).examine(ours));
        told.lines().for_each(|line| _ = findings.add(line));
    }
    findings.foreign.sort_by(|(a, _), (b, _)| (&a.host, a.task).cmp(&(&b.host, b.task)));
    findings
}

impl Findings {
    fn add(&mut self, line: &str) -> Option<()> {
        let name = |text: &str| text.parse().ok().map(Name);
        match line.splitn(4, '\t').collect::<Vec<_>>()[..] {
            [waiter, holder, module] => {
                let (waiter, holder, module) = (name(waiter)?, name(holder)?, module.to_owned());
                self.holds.insert(Hold { waiter, holder, module });
            }
            [task, number, host, state] => {
                let state = Some(state.to_owned()).filter(|state| !state.is_empty());
                let waiter = Waiter::foreign(host.to_owned(), TaskId(number.parse().ok()?), state);
                self.foreign.push((waiter, name(task)?));
            }
            _ => {}
        }
        Some(())
    }
}

/// The state of the copy.
struct Lab {
    sim: &'static Sim,
    executor: Option<(&'static dyn Executor, &'static RawWakerVTable)>,
    /// The foreign tasks that have answered, and their numbers.
    foreign: RefCell<BTreeMap<Name, NonZeroU64>>,
    subject: Cell<Subject>,
    waits: Waits,
    host: Cell<String>,
    /// Each with the backtrace of its wake.
    woken: RefCell<Vec<(Name, Backtrace)>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    None,
    Polled(Name),
    /// With its number, if it is foreign.
    Cancelled(Option<NonZeroU64>),
}

static LAB: Single<AtomicPtr<Lab>> = Single::new(AtomicPtr::new(ptr::null_mut()));

static SPY: Single<RawWakerVTable> =
    Single::new(RawWakerVTable::new(|data| RawWaker::new(data, &SPY), woken, woken, dropped));

fn lab() -> &'static Lab {
    // SAFETY: there are spies only once `Lab::open` has leaked it.
    unsafe { &*LAB.load(Relaxed) }
}

fn woken(data: *const ()) {
    let (lab, target) = (lab(), Target(data.addr() as u64));
    if let Subject::Cancelled(number) = lab.subject.get()
        && (number.is_none() || number == lab.executor.and_then(|(it, _)| it.current()))
    {
        lab.woken.borrow_mut().push((Name(data.addr()), outside(Backtrace::force_capture)));
    }
    // Another executor needs its workers.
    if target.is_thread() {
        sim().wakers.make(target).wake();
    }
}

fn dropped(data: *const ()) {
    let (lab, name) = (lab(), Name(data.addr()));
    if let Some((executor, _)) = lab.executor.filter(|_| lab.subject.get() == Subject::Polled(name))
        && let Some(number) = executor.current()
    {
        lab.foreign.borrow_mut().insert(name, number);
        lab.host.set(crate::host::name(crate::host::current()).to_string());
        lab.waits.note(executor.root());
    }
}

impl Lab {
    fn open(sim: &'static Sim) -> &'static Lab {
        let executor = EXECUTOR.get().and_then(|&it| Some((it, outside(|| it.vtable())?)));
        let (foreign, waits, host, woken) = Default::default();
        let subject = Cell::new(Subject::None);
        let lab = Box::new(Lab { sim, executor, foreign, subject, waits, host, woken });
        LAB.store(Box::into_raw(lab), Relaxed);
        self::lab()
    }

    fn examine(&self, ours: Vec<Name>) {
        let candidates = self.plant_spies();
        candidates.iter().take(MAX_INSPECTED).for_each(|&task| self.question(task));
        if !candidates.is_empty() {
            self.plant_spies();
        }
        let wakes_any = |&task: &Name| {
            !try_out(self.sim, || self.cancel(task).iter().for_each(|_| tell(""))).is_empty()
        };
        let foreign: Vec<_> = self.foreign.borrow().keys().copied().collect();
        let holders: Vec<_> = ours.into_iter().chain(foreign).filter(wakes_any).collect();
        for &holder in &holders {
            tell(&try_out(self.sim, || self.pass_on(holder, &holders)));
        }
    }

    /// Returns what seem to be foreign tasks.
    fn plant_spies(&self) -> BTreeSet<Name> {
        let (memory, mut candidates) = (Memory::survey(), BTreeSet::new());
        let ours = self.sim.wakers.make(Target(0)).vtable();
        // SAFETY: a spy treats its data as a number, and this is a copy. An executor is asked only
        // about memory that can be read.
        unsafe {
            memory.rewire(ours, &SPY, |data| Name(data).key(self.sim).is_some());
            let Some((executor, vtable)) = self.executor else { return candidates };
            memory.rewire(vtable, &SPY, |data| {
                let is_task = memory.has(data) && executor.is_waiting(Name(data).data());
                candidates.extend(is_task.then_some(Name(data)));
                is_task
            });
        }
        candidates
    }

    /// Has a foreign task polled, and tells where it waits.
    fn question(&self, task: Name) {
        let Some((_, vtable)) = self.executor else { return };
        self.subject.set(Subject::Polled(task));
        // SAFETY: a stored waker had this data. If it was stale, only this copy is lost.
        ManuallyDrop::new(unsafe { Waker::new(task.data(), vtable) }).wake_by_ref();
        self.settle();
        if let Some(number) = self.foreign.borrow().get(&task) {
            let state = self.waits.take().unwrap_or_default();
            tell(&format!("{}\t{number}\t{}\t{state}", task.0, self.host.take()));
        }
    }

    /// Tells who waits for `holder`. A lock wakes only the first in its queue. If that is none of the
    /// `holders`, then cancelling it shows who is next.
    fn pass_on(&self, holder: Name, holders: &[Name]) {
        let (mut queue, mut seen) = (self.cancel(holder), BTreeSet::from([holder]));
        while let Some((waiter, wake)) = queue.pop().filter(|_| seen.len() <= MAX_INSPECTED) {
            if seen.insert(waiter) {
                let module = find_call(&wake, THREAD_ROOT).and_then(|call| call.module);
                tell(&format!("{}\t{}\t{}", waiter.0, holder.0, module.unwrap_or_default()));
                if !holders.contains(&waiter) {
                    queue.extend(self.cancel(waiter));
                }
            }
        }
    }

    /// Drops the future of `task`, and returns the others that this wakes.
    fn cancel(&self, task: Name) -> Vec<(Name, Backtrace)> {
        let number = self.foreign.borrow().get(&task).copied();
        self.subject.set(Subject::Cancelled(number));
        if let Some((executor, _)) = self.executor.filter(|_| number.is_some()) {
            // SAFETY: it has been polled as one of the executor's.
            unsafe { executor.cancel(task.data()) };
            self.settle();
        } else if let Some(key) = task.key(self.sim) {
            let id = self.sim.world().tasks()[key].id;
            with_stage(self.sim, key, move |stage| {
                stage.fail(JoinError::cancelled(id));
                false
            });
        }
        self.subject.set(Subject::None);
        let of_task = |name: Name| name.key(self.sim).map_or(name, |key| Name::of(self.sim, key));
        self.woken
            .take()
            .into_iter()
            .map(|(name, wake)| (of_task(name), wake))
            .filter(|it| it.0 != task)
            .collect()
    }

    /// Goes on with the run until it stalls again.
    fn settle(&self) {
        let sim = self.sim;
        std::mem::forget(std::mem::take(&mut sim.world().verdict));
        let take = |turn| match turn {
            Turn::Fire(event) => sim.guarded(|| event.fire()),
            Turn::Wake(waker) => sim.wake(waker),
            _ => sim.world().verdict.pass(),
        };
        scheduler::run(&sim.world, |thread| switch_to(sim, thread), take);
    }
}
