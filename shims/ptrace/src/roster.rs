//! The programs of a run. No tracee outlives it, or its host's process.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::layer::{Layer, Owner, with};
use sim_kernel::{End, HostId, ProcessId, host, thread};
use sim_os::fd::{Errno, Result};
use sim_os::process::Process;

use crate::machine::Machine;
use crate::program::Program;
use crate::space::Space;
use crate::tracee::Tracer;

#[derive(Default)]
struct Roster {
    tracer: OnceCell<io::Result<Rc<Tracer>>>,
    programs: RefCell<BTreeMap<pid_t, Rc<Program>>>,
    machines: RefCell<BTreeMap<HostId, Rc<Machine>>>,
    spaces: Cell<u64>,
    has_begun: Cell<bool>,
}

impl Owner for Roster {
    const LAYER: Layer = Layer::Programs;

    fn process_ended(&self, ProcessId { host, .. }: ProcessId, how: End) {
        for program in of_host(host) {
            if how != End::PowerCut {
                // Shared memory outlasts them.
                for member in program.members.borrow().values() {
                    member.orphan_locks(&program.space());
                }
            }
            remove(&program);
        }
        if how == End::PowerCut {
            machine(host).segments.take();
        }
    }

    fn notes(&self) -> Vec<String> {
        let note = |(&host, machine): (_, &Rc<Machine>)| {
            let (host, lines) = (host::name(host), machine.console.last_lines());
            (!lines.is_empty()).then(|| format!("the last output of programs on {host:?}:{lines}"))
        };
        self.machines.borrow().iter().filter_map(note).collect()
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        // The stacks of their threads are never unwound, so they would not be dropped.
        self.programs.take().values().for_each(|program| program.release());
        self.machines.take().values().for_each(|machine| drop(machine.segments.take()));
    }
}

/// True for the first in a run who asks.
pub(crate) fn is_new() -> bool {
    with(|roster: &Roster| !roster.has_begun.replace(true))
}

/// The run's tracer. If there can be none, the run fails.
pub(crate) fn tracer() -> Result<Rc<Tracer>> {
    let make = || match thread::are_real() {
        // Only the real thread that has started a tracee may trace it.
        true => Err(io::Error::other("that needs glibc 2.34 and Linux 5.9")),
        false => Tracer::new(),
    };
    let made = with(|roster: &Roster| {
        roster.tracer.get_or_init(make).as_ref().cloned().map_err(ToString::to_string)
    });
    made.map_err(|error| {
        sim_kernel::fail(format!("this machine cannot run programs in a simulation: {error}"));
        Errno(libc::ENOSYS)
    })
}

/// Has each call of the programs on `host` printed.
pub fn log_calls(host: HostId) {
    machine(host).logs_calls.set(true);
}

fn machine(host: HostId) -> Rc<Machine> {
    with(|roster: &Roster| roster.machines.borrow_mut().entry(host).or_default().clone())
}

/// A program for `process`, with no thread yet.
pub(crate) fn add(process: Rc<Process>) -> Rc<Program> {
    let machine = machine(process.host);
    let program = Rc::new(Program::new(process, machine));
    with(|roster: &Roster| {
        roster.programs.borrow_mut().insert(program.process.pid, program.clone())
    });
    program
}

pub(crate) fn find(pid: pid_t) -> Option<Rc<Program>> {
    with(|roster: &Roster| roster.programs.borrow().get(&pid).cloned())
}

fn of_host(host: HostId) -> Vec<Rc<Program>> {
    let is_there = |program: &&Rc<Program>| program.process.host == host;
    with(|roster: &Roster| roster.programs.borrow().values().filter(is_there).cloned().collect())
}

pub(crate) fn remove(program: &Program) {
    program.release();
    with(|roster: &Roster| roster.programs.borrow_mut().remove(&program.process.pid));
}

/// An address space with nothing in it.
pub(crate) fn new_space() -> Space {
    let id = with(|roster: &Roster| roster.spaces.replace(roster.spaces.get() + 1)) + 1;
    Space { id, ..Space::default() }
}
