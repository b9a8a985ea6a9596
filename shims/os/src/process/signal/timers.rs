//! The timers that send a signal: `alarm`, `setitimer` and `timer_create`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use libc::{c_int, pid_t};

use super::Info;
use crate::clock::Clock;
use crate::errno::{Errno, Result};
use crate::ipc::Timer;
use crate::process::Process;

/// Where `ITIMER_REAL` is kept among the others.
const ALARM: c_int = -1;

#[derive(Default)]
pub(super) struct Timers {
    all: RefCell<BTreeMap<c_int, Rc<Timer>>>,
    next_id: Cell<c_int>,
}

impl Timers {
    pub(super) fn exec(&self) {
        self.all.borrow_mut().retain(|&id, _| id == ALARM);
    }

    pub(super) fn process_ended(&self) {
        self.all.take();
    }
}

/// What a timer does when it expires.
#[derive(Clone, Copy)]
pub(crate) struct Notice {
    /// 0 for none.
    pub signal: c_int,
    /// The timer's id, if there is none.
    pub value: Option<u64>,
    pub thread: Option<pid_t>,
}

impl Process {
    /// The timer of `alarm` and `setitimer`.
    pub(crate) fn alarm(&self) -> Rc<Timer> {
        let make = || {
            self.timer_sending(Clock::Monotonic, Info::new(libc::SIGALRM, libc::SI_KERNEL), None)
        };
        self.signals.timers.all.borrow_mut().entry(ALARM).or_insert_with(make).clone()
    }

    /// `timer_create`.
    pub(crate) fn add_timer(&self, clock: Clock, notice: Notice) -> c_int {
        let timers = &self.signals.timers;
        let id = timers.next_id.replace(timers.next_id.get() + 1);
        let info = Info::new(notice.signal, libc::SI_TIMER).sent_by(id, 0);
        let info = info.with_value(notice.value.unwrap_or(id as u64));
        timers.all.borrow_mut().insert(id, self.timer_sending(clock, info, notice.thread));
        id
    }

    pub(crate) fn timer(&self, id: c_int) -> Result<Rc<Timer>> {
        self.signals.timers.all.borrow().get(&id).filter(|_| id >= 0).cloned().ok_or(Errno::INVAL)
    }

    /// `timer_delete`.
    pub(crate) fn remove_timer(&self, id: c_int) -> Result<()> {
        self.timer(id).map(|_| _ = self.signals.timers.all.borrow_mut().remove(&id))
    }

    fn timer_sending(&self, clock: Clock, info: Info, thread: Option<pid_t>) -> Rc<Timer> {
        let pid = self.pid;
        Timer::new(self.host, clock, move |timer| {
            timer.take_expiries();
            match (Self::by_pid(pid).filter(|_| info.signal != 0), thread) {
                (Some(process), None) => process.send(info),
                (Some(process), Some(tid)) => _ = process.thread(tid).inspect(|it| it.send(info)),
                (None, _) => {}
            }
        })
    }
}
