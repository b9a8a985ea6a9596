//! The timers that send a signal: `alarm`, `setitimer` and `timer_create`.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use libc::{c_int, pid_t};

use super::Info;
use crate::clock::Clock;
use crate::errno::{Errno, Result};
use crate::ipc::{Base, Timer};
use crate::process::{Process, Thread};

#[derive(Default)]
pub(super) struct Timers {
    /// Those of `setitimer` are under the inverse of their numbers.
    all: RefCell<BTreeMap<c_int, Rc<Timer>>>,
    next_id: Cell<c_int>,
}

impl Timers {
    pub(super) fn exec(&self) {
        self.all.borrow_mut().retain(|&id, _| id < 0);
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
    /// A timer of `setitimer`. `alarm` shares `ITIMER_REAL`.
    pub(crate) fn interval_timer(&self, which: c_int) -> Result<Rc<Timer>> {
        let (base, signal) = match which {
            libc::ITIMER_REAL => (Base::Host(self.host, Clock::Monotonic), libc::SIGALRM),
            libc::ITIMER_VIRTUAL => (Base::Cpu(self.cpu.clone()), libc::SIGVTALRM),
            libc::ITIMER_PROF => (Base::Cpu(self.cpu.clone()), libc::SIGPROF),
            _ => return Err(Errno::INVAL),
        };
        let make = || self.timer_sending(base, Info::new(signal, libc::SI_KERNEL), None);
        Ok(self.signals.timers.all.borrow_mut().entry(!which).or_insert_with(make).clone())
    }

    /// `timer_create`.
    pub(crate) fn add_timer(&self, base: Base, notice: Notice) -> c_int {
        let timers = &self.signals.timers;
        let id = timers.next_id.replace(timers.next_id.get() + 1);
        let info = Info::new(notice.signal, libc::SI_TIMER).sent_by(id, 0);
        let info = info.with_value(notice.value.unwrap_or(id as u64));
        timers.all.borrow_mut().insert(id, self.timer_sending(base, info, notice.thread));
        id
    }

    pub(crate) fn timer(&self, id: c_int) -> Result<Rc<Timer>> {
        self.signals.timers.all.borrow().get(&id).filter(|_| id >= 0).cloned().ok_or(Errno::INVAL)
    }

    /// `timer_delete`.
    pub(crate) fn remove_timer(&self, id: c_int) -> Result<()> {
        self.timer(id).map(|_| _ = self.signals.timers.all.borrow_mut().remove(&id))
    }

    fn timer_sending(&self, base: Base, info: Info, thread: Option<pid_t>) -> Rc<Timer> {
        let (pid, counts_cpu_time) = (self.pid, matches!(base, Base::Cpu(_)));
        Timer::new(base, move |timer| {
            timer.take_expiries();
            // As on Linux, the thread that has used the time is asked first.
            let user = counts_cpu_time.then(Thread::current);
            let user = user.filter(|it| it.process.pid == pid && !it.mask().contains(info.signal));
            let thread = thread.or(user.map(|it| it.tid));
            match (Self::by_pid(pid).filter(|_| info.signal != 0), thread) {
                (Some(process), None) => process.send(info),
                (Some(process), Some(tid)) => _ = process.thread(tid).inspect(|it| it.send(info)),
                (None, _) => {}
            }
        })
    }
}
