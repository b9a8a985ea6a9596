//! One thread of a program, as the simulated thread that stands for it sees it.

use std::cell::Cell;
use std::io;
use std::rc::Rc;

use libc::c_int;
use sim_os::fd::{Errno, Result};
use sim_os::futex::Futex;
use sim_os::memory::{Dense, Memory, Plain, Ptr};
use sim_os::process::Thread;

use crate::load::Loaded;
use crate::program::{Member, Program};
use crate::tracee::{Call, Tracee};

/// The longest name of a thread, with its NUL.
pub(crate) const NAME_BYTES: usize = 16;

pub(crate) struct Traced {
    pub(crate) program: Rc<Program>,
    pub(crate) thread: Rc<Thread>,
    pub(crate) tracee: Rc<Tracee>,
    pub(crate) name: [u8; NAME_BYTES],
    /// The futex that is cleared and woken when it leaves, or 0.
    pub(crate) clear_tid: u64,
    /// That of its [`Member`].
    pub(crate) robust_list: Rc<Cell<u64>>,
    pub(crate) fault: Cell<Option<Fault>>,
}

/// A fault or an `abort` whose handler a thread has entered.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub(crate) signal: c_int,
    /// The bottom of the stack for signals, if the handler runs on that.
    pub(crate) floor: u64,
    /// Where the handler's frame is.
    pub(crate) frame: u64,
    /// How that begins, if the handler runs with the signal unblocked.
    pub(crate) words: Option<[u64; 5]>,
}

impl Traced {
    /// Adds a thread to `program`.
    pub(crate) fn join(program: &Rc<Program>, thread: Rc<Thread>, tracee: Tracee) -> Self {
        let traced = Self {
            program: program.clone(),
            thread,
            tracee: Rc::new(tracee),
            name: name_after(&program.loaded.borrow()),
            clear_tid: 0,
            robust_list: Rc::default(),
            fault: Cell::new(None),
        };
        program.members.borrow_mut().insert(traced.thread.tid, traced.member());
        traced
    }

    fn member(&self) -> Member {
        let Self { thread, tracee, robust_list, .. } = self;
        Member { thread: thread.clone(), tracee: tracee.clone(), robust_list: robust_list.clone() }
    }

    pub(crate) fn get<T: Plain>(&self, address: u64) -> Result<T> {
        T::read_from(self, Ptr::at(address as usize))
    }

    pub(crate) fn put<T: Dense>(&self, address: u64, value: &T) -> Result<()> {
        self.write(address as usize, value.as_bytes())
    }

    /// Has the real kernel make `call`, which must concern nothing but the tracee's memory.
    pub(crate) fn make(&self, call: Call) -> Result<u64> {
        self.answer_of(self.tracee.inject([call]).map(|[result]| result))
    }

    /// What a real call returned. If it could not be made, the run fails.
    pub(crate) fn answer_of(&self, made: io::Result<i64>) -> Result<u64> {
        match self.must(made)? {
            error @ -4095..0 => Err(Errno(-error as i32)),
            result => Ok(result as u64),
        }
    }

    /// Fails the run if the tracer has failed.
    pub(crate) fn must<T>(&self, done: io::Result<T>) -> Result<T> {
        done.map_err(|error| {
            self.program.fail(format_args!("cannot be traced any further: {error}"));
            Errno(libc::EIO)
        })
    }

    /// Fails the run, naming what the program asked for.
    pub(crate) fn unsupported(&self, call: impl std::fmt::Display) -> Errno {
        self.program.fail(format_args!("called {call}, which is not supported in a simulation"));
        Errno(libc::ENOSYS)
    }

    /// Tells those who wait for this thread, or for its locks, that it leaves this address space.
    pub(crate) fn let_go(&mut self) {
        self.member().orphan_locks(&self.program.space());
        if self.clear_tid != 0 && self.put(self.clear_tid, &0u32).is_ok() {
            self.futex(self.clear_tid as usize, false).wake(1);
        }
        self.clear_tid = 0;
    }
}

impl Memory for Traced {
    fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
        self.tracee.read(address as u64, into).map_err(|_| Errno::FAULT)
    }

    fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        self.tracee.write(address as u64, bytes).map_err(|_| Errno::FAULT)
    }

    fn futex(&self, address: usize, is_private: bool) -> Futex {
        self.program.space().futex(address, is_private)
    }
}

fn name_after(loaded: &Loaded) -> [u8; NAME_BYTES] {
    let mut name = [0; NAME_BYTES];
    name[..NAME_BYTES - 1].iter_mut().zip(loaded.name().bytes()).for_each(|(to, byte)| *to = byte);
    name
}
