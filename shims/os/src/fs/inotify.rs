//! `inotify` descriptors.

use std::cell::Cell;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{IN_MASK_ADD, IN_MASK_CREATE, c_int};

use super::node::Node;
use super::refuse_if;
use super::watches::{Event, Queue, Watch};
use crate::errno::Result;
use crate::fd::{self, Closing, Description, Readiness, Ready, Status};
use crate::memory::Sink;
use crate::with_files;

const HEADER_BYTES: usize = size_of::<libc::inotify_event>();

/// What is behind an `inotify` descriptor.
#[derive(Default)]
pub struct Inotify {
    queue: Rc<Queue>,
    last_watch: Cell<c_int>,
}

impl Inotify {
    /// `inotify_init1`.
    pub fn open(flags: c_int) -> Result<RawFd> {
        refuse_if(flags & !(libc::IN_NONBLOCK | libc::IN_CLOEXEC) != 0, libc::EINVAL)?;
        Ok(fd::open(Rc::new(Self::default()), flags | libc::O_RDONLY))
    }

    /// `inotify_add_watch`.
    pub fn add_watch(&self, node: &Node, mask: u32) -> Result<c_int> {
        let has = |flags| mask & flags == flags;
        refuse_if(mask == 0 || has(IN_MASK_ADD | IN_MASK_CREATE), libc::EINVAL)?;
        refuse_if(has(libc::IN_ONLYDIR) && !node.is_directory(), libc::ENOTDIR)?;
        let files = [node.id(), node.original().unwrap_or(node.id())];
        with_files(|all| {
            let mut watches = all.watches.all.borrow_mut();
            if let Some(known) = watches.iter_mut().find(|it| self.owns(it) && it.files == files) {
                refuse_if(has(IN_MASK_CREATE), libc::EEXIST)?;
                known.mask = if has(IN_MASK_ADD) { known.mask | mask } else { mask };
                return Ok(known.number);
            }
            self.last_watch.update(|last| last + 1);
            let number = self.last_watch.get();
            watches.push(Watch { files, queue: self.queue.clone(), number, mask });
            Ok(number)
        })
    }

    /// `inotify_rm_watch`.
    pub fn remove_watch(&self, number: c_int) -> Result<()> {
        let is_meant = |watch: &Watch| self.owns(watch) && watch.number == number;
        refuse_if(!with_files(|files| files.watches.end(is_meant)), libc::EINVAL)
    }

    fn owns(&self, watch: &Watch) -> bool {
        Rc::ptr_eq(&watch.queue, &self.queue)
    }

    fn take(&self, into: &mut Sink<'_, '_>) -> Result<usize> {
        let mut events = self.queue.events.borrow_mut();
        refuse_if(events.is_empty(), libc::EAGAIN)?;
        let mut taken = 0;
        while let Some(event) = events.pop_front_if(|it| HEADER_BYTES + padded(it) <= into.room()) {
            let header = [event.watch as u32, event.mask, event.cookie, padded(&event) as u32];
            taken += into.put(header.map(u32::to_ne_bytes).as_flattened()) + into.put(&event.name);
            taken += into.put(&[0; HEADER_BYTES][..padded(&event) - event.name.len()]);
        }
        self.queue.readiness.set(Ready::IN.when(!events.is_empty()), Ready::NONE);
        refuse_if(taken == 0, libc::EINVAL).map(|()| taken)
    }
}

/// The room that the name of `event` takes.
fn padded(event: &Event) -> usize {
    if event.name.is_empty() { 0 } else { (event.name.len() + 1).next_multiple_of(HEADER_BYTES) }
}

impl Description for Inotify {
    fn read(&self, into: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        self.queue
            .readiness
            .retry("a change to a file", Ready::IN, status.wait(), || self.take(into))
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.queue.readiness)
    }

    fn bytes_to_read(&self) -> Result<usize> {
        Ok(self.queue.events.borrow().iter().map(|event| HEADER_BYTES + padded(event)).sum())
    }

    fn close(&self, _: Closing) {
        with_files(|files| files.watches.all.borrow_mut().retain(|watch| !self.owns(watch)));
    }
}
