//! `epoll`, built as Linux builds it: an edge puts an item on the ready list, and a wait reports
//! those on the list whose level still holds.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::os::fd::RawFd;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Wake, Waker};

use libc::epoll_event;

use super::announce;
use crate::fd::{self, Closing, Description, Errno, OpenFile, Readiness, Ready, Result};
use crate::fd::{Restart, Wait, WatchKey};

/// What a program wants to hear about one descriptor.
#[derive(Clone, Copy, Debug)]
pub struct Interest {
    /// The `EPOLL*` events and flags.
    pub events: u32,
    /// Handed back with each event.
    pub token: u64,
}

impl Interest {
    fn ready(self) -> Ready {
        Ready::from_bits_retain(self.events as u16)
    }

    fn has(self, flag: libc::c_int) -> bool {
        self.events & flag as u32 != 0
    }
}

/// The description behind an epoll descriptor.
pub struct Epoll {
    this: Weak<Self>,
    items: RefCell<BTreeMap<RawFd, Arc<Item>>>,
    ready_list: RefCell<VecDeque<Arc<Item>>>,
    readiness: Rc<Readiness>,
}

impl Epoll {
    /// An empty set.
    pub fn new() -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            items: RefCell::default(),
            ready_list: RefCell::default(),
            readiness: Rc::default(),
        })
    }

    /// `EPOLL_CTL_ADD`.
    pub fn add(&self, fd: RawFd, interest: Interest) -> Result<()> {
        let file = self.watchable(fd)?;
        if self.item(fd, &file).is_ok() {
            return Err(Errno(libc::EEXIST));
        }
        let item = Arc::new(Item {
            epoll: self.this.clone(),
            file: Rc::downgrade(&file),
            interest: Cell::new(None),
            listed: Cell::new(false),
        });
        self.items.borrow_mut().insert(fd, item.clone());
        item.arm(&file, interest);
        Ok(())
    }

    /// `EPOLL_CTL_MOD`.
    pub fn modify(&self, fd: RawFd, interest: Interest) -> Result<()> {
        let file = self.watchable(fd)?;
        self.item(fd, &file)?.arm(&file, interest);
        Ok(())
    }

    /// `EPOLL_CTL_DEL`.
    pub fn remove(&self, fd: RawFd) -> Result<()> {
        self.item(fd, &self.watchable(fd)?)?.disarm();
        self.items.borrow_mut().remove(&fd);
        Ok(())
    }

    /// `epoll_wait`: gives `report` up to `limit` events and returns how many.
    pub fn wait(
        &self,
        limit: usize,
        wait: Wait,
        mut report: impl FnMut(epoll_event),
    ) -> Result<usize> {
        let attempt = || match self.collect(limit, &mut report) {
            0 => Err(Errno::AGAIN),
            count => Ok(count),
        };
        match self.readiness.retry_with(
            sim_kernel::thread::EVENT_LOOP,
            Ready::IN,
            (wait, Restart::Never),
            attempt,
        ) {
            Err(Errno::AGAIN | Errno::BADF) => Ok(0),
            outcome => outcome,
        }
    }

    fn watchable(&self, fd: RawFd) -> Result<Rc<OpenFile>> {
        let file = fd::get(fd)?;
        if file.readiness().is_none() {
            Err(Errno(libc::EPERM))
        } else if file.downcast::<Self>().is_some_and(|other| std::ptr::eq(other, self)) {
            Err(Errno::INVAL)
        } else {
            Ok(file)
        }
    }

    /// An item outlives its descriptor, whose number may since have gone to another file.
    fn item(&self, fd: RawFd, file: &Rc<OpenFile>) -> Result<Arc<Item>> {
        let items = self.items.borrow();
        let item = items.get(&fd).filter(|item| item.file.as_ptr() == Rc::as_ptr(file));
        item.cloned().ok_or(Errno(libc::ENOENT))
    }

    fn collect(&self, limit: usize, report: &mut impl FnMut(epoll_event)) -> usize {
        let mut list = self.ready_list.borrow_mut();
        let mut reported = 0;
        for _ in 0..list.len() {
            let Some(item) = list.pop_front_if(|_| reported < limit) else { break };
            item.listed.set(false);
            let Some((interest, ready)) = item.due() else { continue };
            report(epoll_event { events: ready.bits().into(), u64: interest.token });
            reported += 1;
            if interest.has(libc::EPOLLONESHOT) {
                item.interest.set(None);
            } else if !interest.has(libc::EPOLLET) {
                item.listed.set(true);
                list.push_back(item);
            }
        }
        let level = Ready::IN.when(!list.is_empty());
        drop(list);
        announce(&self.readiness, level, Ready::NONE);
        reported
    }
}

impl Description for Epoll {
    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }

    fn recheck(&self) {
        let Ok(mut list) = self.ready_list.try_borrow_mut() else { return };
        while let Some(item) = list.pop_front_if(|item| item.due().is_none()) {
            item.listed.set(false);
        }
        if list.is_empty() {
            announce(&self.readiness, Ready::NONE, Ready::NONE);
        }
    }

    fn close(&self, _: Closing) {
        self.items.take().values().for_each(|item| item.disarm());
        self.ready_list.take();
    }
}

/// One file in one set. It is also the waker that the file calls at each edge.
struct Item {
    epoll: Weak<Epoll>,
    file: Weak<OpenFile>,
    /// `None` once removed, or after the event of a one-shot.
    interest: Cell<Option<Interest>>,
    listed: Cell<bool>,
}

// SAFETY: as a waker, an item is only given to a `Readiness`, which never leaves its simulation,
// and only one thread of a simulation runs at a time.
unsafe impl Send for Item {}
// SAFETY: as for `Send`.
unsafe impl Sync for Item {}

impl Item {
    fn arm(self: Arc<Self>, file: &OpenFile, interest: Interest) {
        self.interest.set(Some(interest));
        if let Some(readiness) = file.readiness() {
            readiness.subscribe(WatchKey::of(&*self), interest.ready(), &Waker::from(self.clone()));
        }
        self.wake();
    }

    fn disarm(&self) {
        self.interest.set(None);
        if let Some(file) = self.file.upgrade()
            && let Some(readiness) = file.readiness()
        {
            readiness.unwatch(WatchKey::of(self));
        }
    }

    /// What a wait would report now.
    fn due(&self) -> Option<(Interest, Ready)> {
        let interest = self.interest.get()?;
        let file = self.file.upgrade().filter(|file| !file.is_closed())?;
        let ready = file.level().reported_to(interest.ready());
        (!ready.is_empty()).then_some((interest, ready))
    }
}

impl Wake for Item {
    fn wake(self: Arc<Self>) {
        if let Some(epoll) = self.epoll.upgrade()
            && self.due().is_some()
            && !self.listed.replace(true)
        {
            epoll.ready_list.borrow_mut().push_back(self);
            announce(&epoll.readiness, Ready::IN, Ready::IN);
        }
    }
}
