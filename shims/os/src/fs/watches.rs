//! Who watches which files with `inotify`, and the events that each kind of change gives.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use libc::{IN_ATTRIB, IN_IGNORED, IN_ISDIR, c_int};

use super::metadata::{FileId, Name};
use crate::fd::{Readiness, Ready};

/// The default of `fs.inotify.max_queued_events`.
const MAX_EVENTS: usize = 16384;

#[derive(PartialEq)]
pub(super) struct Event {
    pub watch: c_int,
    pub mask: u32,
    pub cookie: u32,
    pub name: Name,
}

/// The events that one `inotify` descriptor has yet to give.
#[derive(Default)]
pub(super) struct Queue {
    pub events: RefCell<VecDeque<Event>>,
    pub readiness: Rc<Readiness>,
}

impl Queue {
    pub fn push(&self, watch: c_int, mask: u32, cookie: u32, name: &[u8]) {
        let mut events = self.events.borrow_mut();
        let event = match events.len() {
            ..MAX_EVENTS => Event { watch, mask, cookie, name: name.into() },
            _ => Event { watch: -1, mask: libc::IN_Q_OVERFLOW, cookie: 0, name: Name::default() },
        };
        if events.back() != Some(&event) {
            events.push_back(event);
            drop(events);
            crate::with(|_| self.readiness.set(Ready::IN, Ready::IN));
        }
    }
}

pub(super) struct Watch {
    /// The file, and the real one if it is a mirror.
    pub files: [FileId; 2],
    pub queue: Rc<Queue>,
    pub number: c_int,
    pub mask: u32,
}

/// A file to which something has happened.
#[derive(Clone, Copy)]
pub(super) struct Subject {
    pub id: FileId,
    pub is_directory: bool,
}

/// A directory and a name in it.
pub(super) type Spot<'a> = (FileId, &'a [u8]);

#[derive(Default)]
pub(super) struct Watches {
    pub all: RefCell<Vec<Watch>>,
    cookies: Cell<u32>,
}

impl Watches {
    pub fn is_empty(&self) -> bool {
        self.all.borrow().is_empty()
    }

    /// Something that leaves the names as they are.
    pub fn happened(&self, event: u32, file: Subject, spot: Option<Spot<'_>>) {
        spot.into_iter().for_each(|spot| self.post(spot, file.flag(event), 0));
        self.post((file.id, b""), file.flag(event), 0);
    }

    pub fn created(&self, file: Subject, spot: Spot<'_>, is_link: bool) {
        if is_link {
            self.post((file.id, b""), IN_ATTRIB, 0);
        }
        self.post(spot, file.flag(libc::IN_CREATE), 0);
    }

    /// `file` has lost a name: at `spot`, or else to a rename.
    pub fn removed(&self, file: Subject, spot: Option<Spot<'_>>, was_last: bool) {
        if !file.is_directory || spot.is_none() {
            self.post((file.id, b""), file.flag(IN_ATTRIB), 0);
        }
        if was_last {
            self.post((file.id, b""), libc::IN_DELETE_SELF, 0);
            self.end(|watch| watch.files.contains(&file.id));
        }
        spot.into_iter().for_each(|spot| self.post(spot, file.flag(libc::IN_DELETE), 0));
    }

    pub fn moved(&self, file: Subject, from: Spot<'_>, to: Spot<'_>) {
        self.cookies.set(self.cookies.get().wrapping_add(1));
        self.post(from, file.flag(libc::IN_MOVED_FROM), self.cookies.get());
        self.post(to, file.flag(libc::IN_MOVED_TO), self.cookies.get());
        self.post((file.id, b""), libc::IN_MOVE_SELF, 0);
    }

    /// Removes the `chosen` watches, and says whether there were any.
    pub fn end(&self, mut chosen: impl FnMut(&Watch) -> bool) -> bool {
        let ended: Vec<_> = self.all.borrow_mut().extract_if(.., |watch| chosen(watch)).collect();
        ended.iter().for_each(|watch| watch.queue.push(watch.number, IN_IGNORED, 0, b""));
        !ended.is_empty()
    }

    fn post(&self, (file, name): Spot<'_>, mask: u32, cookie: u32) {
        let is_told = |watch: &Watch| {
            watch.files.contains(&file) && watch.mask & mask & libc::IN_ALL_EVENTS != 0
        };
        for watch in self.all.borrow().iter().filter(|watch| is_told(watch)) {
            watch.queue.push(watch.number, mask, cookie, name);
        }
        self.end(|watch| watch.mask & libc::IN_ONESHOT != 0 && is_told(watch));
    }
}

impl Subject {
    fn flag(self, event: u32) -> u32 {
        if self.is_directory { event | IN_ISDIR } else { event }
    }
}
