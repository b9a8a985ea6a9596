//! What the programs of one host have in common.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use libc::c_int;
use sim_kernel::Time;

use crate::console::Console;
use crate::space::Segment;

#[derive(Default)]
pub(crate) struct Machine {
    pub(crate) console: Rc<Console>,
    /// By id. They last until the power goes.
    pub(crate) segments: RefCell<BTreeMap<c_int, Rc<Segment>>>,
    pub(crate) last_segment: Cell<c_int>,
    /// The latest time that a program may have read, and left in memory for another thread.
    pub(crate) shown: Cell<Time>,
    pub(crate) logs_calls: Cell<bool>,
}
