//! Parents and children: who waits for whom, and the groups and sessions that they form.

use std::cell::{Cell, RefCell};
use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::{Rc, Weak};

use libc::{c_int, pid_t};
use sim_kernel::End;

use super::signal::Info;
use super::{INIT, PROGRAM_USER, Process};
use crate::errno::{Errno, Result};
use crate::fd::{self, Description, Readiness, Ready, Wait};
use crate::with;

/// A process's place among the others of its host.
pub struct Family {
    /// Its process group.
    pub group: Cell<pid_t>,
    /// Its session.
    pub session: Cell<pid_t>,
    /// What its parent is sent when it ends, or 0.
    pub exit_signal: Cell<c_int>,
    /// What it is sent when its parent ends, or 0.
    pub orphan_signal: Cell<c_int>,
    /// Whether it becomes the parent of its orphaned descendants.
    pub adopts: Cell<bool>,
    /// Living or not, until they are waited for. Oldest first.
    children: RefCell<Vec<Rc<Process>>>,
    /// The change that its parent has not waited for yet.
    news: Cell<Option<ExitStatus>>,
    /// Has an edge whenever a child has news.
    child_news: Readiness,
    has_ended: Cell<bool>,
    /// Whether it is there only to run its child, which stands for the host.
    defers: Cell<bool>,
    pidfds: RefCell<Vec<Weak<Readiness>>>,
}

impl Family {
    /// That of a process which leads a session of its own.
    pub(super) fn of_leader(pid: pid_t) -> Self {
        Self {
            group: pid.into(),
            session: pid.into(),
            exit_signal: libc::SIGCHLD.into(),
            orphan_signal: 0.into(),
            adopts: false.into(),
            children: RefCell::default(),
            news: None.into(),
            child_news: Readiness::new(Ready::IN),
            has_ended: false.into(),
            defers: false.into(),
            pidfds: RefCell::default(),
        }
    }

    pub(super) fn add_child(&self, child: &Rc<Process>) {
        child.family.group.set(self.group.get());
        child.family.session.set(self.session.get());
        self.children.borrow_mut().push(child.clone());
    }
}

/// Which children a wait is for.
#[derive(Clone, Copy)]
pub enum Children {
    /// Any.
    All,
    /// The one with this pid.
    One(pid_t),
    /// Those in this process group.
    Group(pid_t),
}

impl Process {
    /// Ends a traced process whose threads have left, and tells its parent and its children.
    pub fn exit(self: &Rc<Self>, status: ExitStatus) {
        self.end(End::Exit(status.code().unwrap_or(1)));
        let mut ancestors =
            std::iter::successors(self.living_parent(), |other| other.living_parent());
        let guardian = ancestors.find(|ancestor| ancestor.family.adopts.get());
        for child in self.family.children.take() {
            child.parent.set(guardian.as_ref().map_or(INIT, |guardian| guardian.pid));
            guardian
                .iter()
                .for_each(|guardian| guardian.family.children.borrow_mut().push(child.clone()));
            match (child.family.news.get(), child.family.orphan_signal.get()) {
                (Some(status), _) if child.family.has_ended.get() => child.report(status),
                (_, 0) => {}
                (_, number) => {
                    child.send(Info::new(number, libc::SI_USER).sent_by(self.pid, PROGRAM_USER))
                }
            }
        }
        self.family.has_ended.set(true);
        let pidfds = self.family.pidfds.take();
        with(|_| {
            pidfds
                .iter()
                .filter_map(Weak::upgrade)
                .for_each(|pidfd| pidfd.set(Ready::IN, Ready::NONE))
        });
        self.report(status);
    }

    /// Tells its parent that it has ended, stopped or continued.
    pub fn report(self: &Rc<Self>, status: ExitStatus) {
        let Some(parent) = self.living_parent() else { return };
        self.family.news.set(Some(status));
        let action = parent.action(libc::SIGCHLD);
        let number = match self.family.has_ended.get() {
            true => self.family.exit_signal.get(),
            false if action.has(libc::SA_NOCLDSTOP) => 0,
            false => libc::SIGCHLD,
        };
        let is_unwanted = action.handler == libc::SIG_IGN || action.has(libc::SA_NOCLDWAIT);
        if self.family.has_ended.get() && is_unwanted {
            parent.forget(self.pid);
        }
        with(|_| parent.family.child_news.set(Ready::IN, Ready::IN));
        if number != 0 && !parent.family.defers.get() {
            parent.send(news_of(number, self.pid, status));
        }
    }

    /// `waitid`. Gives a child's pid and its news, or nothing if there is none under `WNOHANG`.
    pub fn wait(&self, which: Children, options: c_int) -> Result<Option<(pid_t, ExitStatus)>> {
        let is_meant = |child: &Rc<Process>| match which {
            Children::All => true,
            Children::One(pid) => child.pid == pid,
            Children::Group(group) => child.family.group.get() == group,
        };
        let is_wanted = |status: &ExitStatus| match status.stopped_signal() {
            Some(_) => options & libc::WSTOPPED != 0,
            None if status.continued() => options & libc::WCONTINUED != 0,
            None => options & libc::WEXITED != 0,
        };
        let look = || {
            let children = self.family.children.borrow();
            let mut meant = children.iter().filter(|child| is_meant(child)).peekable();
            meant.peek().ok_or(Errno(libc::ECHILD))?;
            let news = |child: &Rc<Process>| {
                Some((child.clone(), child.family.news.get().filter(is_wanted)?))
            };
            meant.find_map(news).ok_or(Errno::AGAIN)
        };
        sim_kernel::cpu::catch_up();
        let wait = if options & libc::WNOHANG != 0 { Wait::Never } else { Wait::Forever };
        let (child, status) =
            match self.family.child_news.retry("a child process", Ready::IN, wait, look) {
                Err(Errno::AGAIN) => return Ok(None),
                found => found?,
            };
        if options & libc::WNOWAIT == 0 {
            child.family.news.set(None);
            if child.family.has_ended.get() {
                self.forget(child.pid);
            }
        }
        Ok(Some((child.pid, status)))
    }

    /// Waits until the child `pid` has ended, whatever signals come.
    pub fn wait_for(&self, pid: pid_t) -> Result<ExitStatus> {
        loop {
            match self.wait(Children::One(pid), libc::WEXITED) {
                Ok(Some((_, status))) => return Ok(status),
                Ok(None) | Err(Errno::INTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    }

    /// Ends a child whose program could not be started. Its parent never hears of it.
    pub fn abandon(&self) {
        self.end(End::Exit(1));
        self.living_parent().inspect(|parent| parent.forget(self.pid));
    }

    /// From now on its child stands for the host, and gets the signals that are sent to that.
    pub fn defer_to_child(&self) {
        self.family.defers.set(true);
    }

    /// See [`defer_to_child`](Self::defer_to_child).
    pub fn stand_in(&self) -> Option<Rc<Self>> {
        self.family.children.borrow().first().filter(|_| self.family.defers.get()).cloned()
    }

    /// The process with this pid on the same host, even if it has ended and only awaits a wait.
    pub fn neighbour(&self, pid: pid_t) -> Option<Rc<Self>> {
        let zombie = || {
            let living = with(|os| os.processes.of_host(self.host));
            living.iter().find_map(|parent| {
                parent.family.children.borrow().iter().find(|child| child.pid == pid).cloned()
            })
        };
        Self::by_pid(pid).filter(|found| found.host == self.host).or_else(zombie)
    }

    /// `setpgid`, as called by itself or by its parent.
    pub fn join_group(&self, group: pid_t) -> Result<()> {
        let (group, session) =
            (if group == 0 { self.pid } else { group }, self.family.session.get());
        let is_in_it = |other: &Rc<Self>| {
            (other.family.group.get(), other.family.session.get()) == (group, session)
        };
        let exists =
            group == self.pid || with(|os| os.processes.of_host(self.host)).iter().any(is_in_it);
        if session == self.pid || !exists {
            return Err(Errno(libc::EPERM));
        }
        self.family.group.set(group);
        Ok(())
    }

    /// `setsid`.
    pub fn start_session(&self) -> Result<pid_t> {
        if self.family.group.get() == self.pid {
            return Err(Errno(libc::EPERM));
        }
        self.family.group.set(self.pid);
        self.family.session.set(self.pid);
        Ok(self.pid)
    }

    /// Gives the caller a descriptor for this process. `flags` may have `O_NONBLOCK`.
    pub fn open_pidfd(&self, flags: c_int) -> RawFd {
        let readiness = Rc::new(Readiness::new(Ready::IN.when(self.family.has_ended.get())));
        self.family.pidfds.borrow_mut().push(Rc::downgrade(&readiness));
        let pidfd = Pidfd { pid: self.pid, readiness };
        fd::open(Rc::new(pidfd), flags | libc::O_RDWR | libc::O_CLOEXEC)
    }

    fn living_parent(&self) -> Option<Rc<Self>> {
        Self::by_pid(self.parent.get())
    }

    fn forget(&self, pid: pid_t) {
        self.family.children.borrow_mut().retain(|child| child.pid != pid);
    }
}

/// The `siginfo_t` that tells of a change in the child `pid`.
pub(crate) fn news_of(signal: c_int, pid: pid_t, status: ExitStatus) -> Info {
    let (code, value) = (status.code().map(|code| (libc::CLD_EXITED, code)))
        .or(status.signal().map(|signal| (libc::CLD_KILLED, signal)))
        .or(status.stopped_signal().map(|signal| (libc::CLD_STOPPED, signal)))
        .unwrap_or((libc::CLD_CONTINUED, libc::SIGCONT));
    Info::new(signal, code).sent_by(pid, PROGRAM_USER).with_value(value as u64)
}

/// A descriptor for a process, which is readable once that has ended.
pub(crate) struct Pidfd {
    pub pid: pid_t,
    readiness: Rc<Readiness>,
}

impl Description for Pidfd {
    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }
}
