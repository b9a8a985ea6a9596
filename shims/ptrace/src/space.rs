//! The address space of a program, as far as the simulation has to know it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use sim_os::fs;
use sim_os::futex::Futex;

/// What is mapped in an address space, apart from private memory.
#[derive(Clone, Default)]
pub(crate) struct Space {
    /// Keys its futexes. No other space of the run has it, and it is not 0.
    pub(crate) id: u64,
    pub(crate) files: fs::Mappings,
    /// By where each is attached.
    pub(crate) segments: RefCell<BTreeMap<u64, Rc<Segment>>>,
}

impl Space {
    pub(crate) fn futex(&self, address: usize, is_private: bool) -> Futex {
        let shared = self.files.shared_futex(address).filter(|_| !is_private);
        shared.unwrap_or_else(|| Futex::within(self.id, address))
    }
}

/// System V shared memory. Each attachment holds a reference, and so does its host.
pub(crate) struct Segment {
    pub(crate) key: Cell<libc::key_t>,
    pub(crate) bytes: u64,
    pub(crate) mode: u16,
    pub(crate) creator: libc::pid_t,
    pub(crate) memory: fs::Mapping,
    /// It goes with its last attachment.
    pub(crate) is_removed: Cell<bool>,
}
