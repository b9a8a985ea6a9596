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
    /// The head of the list of robust locks that it holds, or 0.
    pub(crate) robust_list: u64,
    /// The signal of a fault or an `abort` whose handler it has entered, and where the frame is.
    pub(crate) fault: Cell<Option<(c_int, u64)>>,
}

impl Traced {
    /// Adds a thread to `program`.
    pub(crate) fn join(program: &Rc<Program>, thread: Rc<Thread>, tracee: Tracee) -> Self {
        let tracee = Rc::new(tracee);
        let member = Member { thread: thread.clone(), tracee: tracee.clone() };
        program.members.borrow_mut().insert(thread.tid, member);
        let name = name_after(&program.loaded.borrow());
        let (program, fault) = (program.clone(), Cell::new(None));
        Self { program, thread, tracee, name, clear_tid: 0, robust_list: 0, fault }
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
        if self.robust_list != 0 {
            let _ = self.orphan_locks();
        }
        if self.clear_tid != 0 && self.put(self.clear_tid, &0u32).is_ok() {
            self.futex(self.clear_tid as usize, false).wake(1);
        }
        (self.robust_list, self.clear_tid) = (0, 0);
    }

    fn orphan_locks(&self) -> Result<()> {
        const MAX_LOCKS: usize = 2048;
        const WAITERS: u32 = 1 << 31;
        const OWNER_DIED: u32 = 1 << 30;
        let orphan = |entry: u64, offset: u64| {
            // The lowest bit says that the lock inherits priority.
            let lock = (entry & !1).wrapping_add(offset);
            let word: u32 = self.get(lock)?;
            if word & !(WAITERS | OWNER_DIED) == self.thread.tid as u32 {
                self.put(lock, &(word & WAITERS | OWNER_DIED))?;
                self.futex(lock as usize, false).wake(1);
            }
            Ok(())
        };
        let [mut entry, offset, pending] = self.get::<[u64; 3]>(self.robust_list)?;
        for _ in 0..MAX_LOCKS {
            if entry == self.robust_list {
                break;
            }
            orphan(entry, offset)?;
            entry = self.get(entry & !1)?;
        }
        if pending == 0 { Ok(()) } else { orphan(pending, offset) }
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
