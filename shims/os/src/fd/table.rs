//! The numbers of descriptors, and which process owns each.
//!
//! A traced process has a table of its own, as on Linux. Linked processes share one, because values
//! that hold descriptors can move between hosts. When one of them ends its files are closed, but
//! their numbers stay taken until whatever holds them is dropped: a late destructor must not close
//! somebody else's file.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::os::fd::{OwnedFd, RawFd};
use std::ptr;
use std::rc::Rc;

use libc::{c_int, pid_t};
use sim_kernel::{End, cpu, outside, process};

use super::kept::{Band, FIRST};
use super::{Closing, Description, Errno, OpenFile, Readiness, Result, Status};
use crate::{owner_pid, with_descriptors};

/// Whether `fd` is in the range of linked processes' descriptors. It need not be open.
#[inline(always)]
pub fn is_simulated(fd: RawFd) -> bool {
    fd >= FIRST
}

/// Whether the caller's `fd` is the simulation's business, and not the real kernel's.
pub fn is_served(fd: RawFd) -> bool {
    with_descriptors(
        |table| if table.is_shared() { is_simulated(fd) } else { table.get(fd).is_ok() },
    )
}

/// Whether the calling process is the one that has `fd` open.
pub fn is_own(fd: RawFd) -> bool {
    with_descriptors(|table| table.0.borrow().owned.contains(&(owner_pid(), fd)))
}

/// Gives the calling process a descriptor for `description`. `flags` holds the access mode, the
/// status flags and `O_CLOEXEC`.
pub fn open(description: Rc<dyn Description>, flags: c_int) -> RawFd {
    insert(OpenFile::new(description, Status::opened_with(flags)), 0, flags & libc::O_CLOEXEC != 0)
}

/// The file that `fd` refers to. Call [`OpenFile::enter`] before doing I/O on it.
#[inline(always)]
pub fn get(fd: RawFd) -> Result<Rc<OpenFile>> {
    with_descriptors(|table| table.get(fd))
}

/// `close`.
pub fn close(fd: RawFd) -> Result<()> {
    // A caller that dies meanwhile finds its file closed already, and only frees the number.
    let _ = cpu::try_catch_up();
    with_descriptors(|table| table.0.borrow_mut().remove(fd))?.close();
    Ok(())
}

/// `dup`, to a number no less than `lowest`.
pub fn duplicate(fd: RawFd, lowest: RawFd, close_on_exec: bool) -> Result<RawFd> {
    let file = get(fd)?;
    if file.is_closed() { Err(Errno::BADF) } else { Ok(insert(file, lowest, close_on_exec)) }
}

/// `dup2`. In a linked process the target must be open.
pub fn duplicate_onto(fd: RawFd, target: RawFd, close_on_exec: bool) -> Result<RawFd> {
    cpu::catch_up();
    let file = get(fd)?;
    if file.is_closed() || process::is_dead() {
        return Err(Errno::BADF);
    }
    let replaced = with_descriptors(|table| {
        let fits =
            if table.is_shared() { table.get(target).is_ok() } else { !is_simulated(target) };
        let entry = Entry { file, owner: Some(owner_pid()), close_on_exec };
        (fits && target >= 0).then(|| table.0.borrow_mut().put(target, entry)).ok_or(Errno::BADF)
    });
    replaced?.into_iter().for_each(Entry::close);
    Ok(target)
}

/// Whether `FD_CLOEXEC` is set.
pub fn close_on_exec(fd: RawFd) -> Result<bool> {
    with_descriptors(|table| Ok(table.0.borrow_mut().entry(fd)?.close_on_exec))
}

/// Sets or clears `FD_CLOEXEC`.
pub fn set_close_on_exec(fd: RawFd, on: bool) -> Result<()> {
    with_descriptors(|table| table.0.borrow_mut().entry(fd).map(|entry| entry.close_on_exec = on))
}

/// Gives the calling process a descriptor for `file`, no less than `lowest`.
pub fn insert(file: Rc<OpenFile>, lowest: RawFd, close_on_exec: bool) -> RawFd {
    with_descriptors(|table| {
        let fd = table.0.borrow().vacancy(lowest);
        table.install(owner_pid(), fd, file, close_on_exec);
        if process::is_dead() {
            table.disown(fd, End::Crash);
        }
        fd
    })
}

/// A table of descriptors.
pub struct Table(RefCell<Entries>);

impl Table {
    /// That of the linked processes. Unless the run `is_isolated`, values can move between runs too.
    pub(crate) fn shared(is_isolated: bool) -> Self {
        let band = (!is_isolated).then(Band::claim);
        let first = band.as_ref().map_or(FIRST, |band| band.first);
        Self(RefCell::new(Entries { first, band, ..Entries::default() }))
    }

    /// The table of the child `pid`, with what its `parent` has open.
    pub(crate) fn inherited(&self, parent: pid_t, pid: pid_t) -> Self {
        let child = Self(RefCell::default());
        for fd in self.open_in(parent, 0..=RawFd::MAX) {
            if let Ok(entry) = self.0.borrow_mut().entry(fd) {
                child.install(pid, fd, entry.file.clone(), entry.close_on_exec);
            }
        }
        child
    }

    pub(crate) fn is_shared(&self) -> bool {
        is_simulated(self.0.borrow().first)
    }

    /// The file that `fd` refers to.
    #[inline(always)]
    pub fn get(&self, fd: RawFd) -> Result<Rc<OpenFile>> {
        Ok(self.0.borrow_mut().entry(fd)?.file.clone())
    }

    /// The descriptors in `range` that `owner` has open.
    pub fn open_in(&self, owner: pid_t, range: RangeInclusive<RawFd>) -> Vec<RawFd> {
        let range = (owner, *range.start())..=(owner, *range.end());
        self.0.borrow().owned.range(range).map(|&(_, fd)| fd).collect()
    }

    /// How many descriptors `owner` has open.
    pub fn count(&self, owner: pid_t) -> u64 {
        self.0.borrow().counts.get(&owner).copied().unwrap_or(0)
    }

    /// Lets go of every file without closing it, at the end of a run.
    pub(crate) fn clear(&self) {
        let first = self.0.borrow().first;
        let Entries { slots, band, mut copies, .. } =
            self.0.replace(Entries { first, ..Entries::default() });
        for (fd, _) in (first..).zip(slots).filter(|(_, slot)| slot.is_some()) {
            band.iter().for_each(|band| band.keep(fd, copies.remove(&fd)));
        }
    }

    /// Makes `fd` a descriptor of the process `owner` for `file`, and closes what it was before.
    pub fn install(&self, owner: pid_t, fd: RawFd, file: Rc<OpenFile>, close_on_exec: bool) {
        let replaced =
            self.0.borrow_mut().put(fd, Entry { file, owner: Some(owner), close_on_exec });
        replaced.into_iter().for_each(Entry::close);
    }

    /// Closes the descriptors that have `FD_CLOEXEC`.
    pub(crate) fn exec(&self) {
        let open = self.0.borrow().owned.clone();
        for (_, fd) in open {
            if self.0.borrow_mut().entry(fd).is_ok_and(|entry| entry.close_on_exec) {
                let removed = self.0.borrow_mut().remove(fd);
                removed.into_iter().for_each(Entry::close);
            }
        }
    }

    pub(crate) fn process_ended(&self, pid: pid_t, how: End) {
        self.open_in(pid, 0..=RawFd::MAX).into_iter().for_each(|fd| self.disown(fd, how));
        self.let_go(how, |owner, _| owner == pid);
    }

    /// Closes the file, if only a call that was blocked on its `readiness` was keeping it open.
    pub(super) fn call_returned(&self, readiness: &Readiness) {
        let is_it = |file: &OpenFile| file.readiness().is_some_and(|it| ptr::eq(it, readiness));
        self.let_go(End::Crash, |owner, file| is_it(file) && !readiness.blocks(owner));
    }

    fn let_go(&self, how: End, is_done: impl Fn(pid_t, &OpenFile) -> bool) {
        let mut entries = self.0.borrow_mut();
        let done = Vec::from_iter(entries.in_use.extract_if(.., |(pid, file)| is_done(*pid, file)));
        drop(entries);
        done.into_iter().for_each(|(_, file)| file.let_go(how));
    }

    /// Closes the file behind `fd` as its owner's end would, and keeps the number taken.
    fn disown(&self, fd: RawFd, how: End) {
        let mut entries = self.0.borrow_mut();
        let Ok(entry) = entries.entry(fd) else { return };
        let (file, Some(owner)) = (entry.file.clone(), entry.owner.take()) else { return };
        entries.forget(owner, fd);
        if entries.band.is_some() {
            entries
                .copies
                .extend(file.description().real_copy(file.status()).map(|real| (fd, real)));
        }
        drop(entries);
        file.release(owner, Closing::Ended(how));
    }
}

struct Entry {
    file: Rc<OpenFile>,
    /// `None` once the owner has ended.
    owner: Option<pid_t>,
    close_on_exec: bool,
}

impl Entry {
    fn close(self) {
        if let Some(owner) = self.owner {
            self.file.release(owner, Closing::Asked);
        }
    }
}

#[derive(Default)]
struct Entries {
    first: RawFd,
    slots: Vec<Option<Entry>>,
    vacant: BTreeSet<RawFd>,
    /// What a traced process has inherited from a linked one, far past its slots.
    far: BTreeMap<RawFd, Option<Entry>>,
    /// Each descriptor under its owner, so that a crash need not scan them all.
    owned: BTreeSet<(pid_t, RawFd)>,
    counts: BTreeMap<pid_t, u64>,
    band: Option<Band>,
    /// Of the real files whose owners have ended, in case their numbers outlive the run.
    copies: BTreeMap<RawFd, OwnedFd>,
    /// Files that a process has closed while one of its threads was blocked on them. As on Linux,
    /// they stay open and the call goes on waiting.
    in_use: Vec<(pid_t, Rc<OpenFile>)>,
}

impl Entries {
    #[inline]
    fn slot(&mut self, fd: RawFd) -> Option<&mut Option<Entry>> {
        if self.is_far(fd) {
            return self.far.get_mut(&fd);
        }
        if fd < self.first { None } else { self.slots.get_mut((fd - self.first) as usize) }
    }

    #[inline(always)]
    fn is_far(&self, fd: RawFd) -> bool {
        self.first < FIRST && is_simulated(fd)
    }

    #[inline(always)]
    fn entry(&mut self, fd: RawFd) -> Result<&mut Entry> {
        self.slot(fd).and_then(Option::as_mut).ok_or(Errno::BADF)
    }

    fn end(&self) -> RawFd {
        self.first + self.slots.len() as RawFd
    }

    fn vacancy(&self, lowest: RawFd) -> RawFd {
        self.vacant.range(lowest..).next().copied().unwrap_or(self.end().max(lowest))
    }

    /// Returns the entry that was there.
    fn put(&mut self, fd: RawFd, entry: Entry) -> Option<Entry> {
        let replaced = self.remove(fd).ok();
        if let Some(owner) = entry.owner {
            self.owned.insert((owner, fd));
            *self.counts.entry(owner).or_default() += 1;
        }
        entry.file.retain();
        if self.is_far(fd) {
            self.far.insert(fd, Some(entry));
            return replaced;
        }
        self.vacant.remove(&fd);
        self.vacant.extend(self.end()..fd);
        let index = (fd - self.first) as usize;
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = Some(entry);
        replaced
    }

    fn forget(&mut self, owner: pid_t, fd: RawFd) {
        self.owned.remove(&(owner, fd));
        self.counts.entry(owner).and_modify(|count| *count -= 1);
    }

    fn remove(&mut self, fd: RawFd) -> Result<Entry> {
        let entry = self.slot(fd).and_then(Option::take).ok_or(Errno::BADF)?;
        match entry.owner {
            Some(owner) => {
                self.forget(owner, fd);
                let is_it = |(pid, it): &(pid_t, _)| *pid == owner && Rc::ptr_eq(it, &entry.file);
                let is_in_use = entry.file.readiness().is_some_and(|it| it.blocks(owner));
                if is_in_use && !self.in_use.iter().any(is_it) {
                    entry.file.retain();
                    entry.file.readiness().inspect(|readiness| readiness.was_kept.set(true));
                    self.in_use.push((owner, entry.file.clone()));
                }
            }
            None => self.copies.remove(&fd).into_iter().for_each(|real| outside(|| drop(real))),
        }
        if !self.is_far(fd) {
            self.vacant.insert(fd);
        }
        Ok(entry)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Null;

    impl Description for Null {}

    fn file() -> Rc<OpenFile> {
        OpenFile::new(Rc::new(Null), Status::empty())
    }

    #[test]
    fn a_dead_linked_process_closes_its_files_and_keeps_their_numbers() {
        let (table, own, other) = (Table::shared(true), file(), file());
        table.install(1, FIRST, own.clone(), false);
        table.install(2, FIRST + 1, other.clone(), false);
        table.process_ended(1, End::Crash);
        assert!(own.is_closed() && !other.is_closed());
        assert_eq!(table.0.borrow().vacancy(0), FIRST + 2);
        assert_eq!(table.inherited(2, 3).open_in(3, 0..=RawFd::MAX), [FIRST + 1]);
    }

    #[test]
    fn a_child_shares_its_parents_files_until_it_execs_or_ends() {
        let (parent, kept, private) = (Table::shared(true).inherited(0, 1), file(), file());
        parent.install(1, 0, kept.clone(), false);
        parent.install(1, 5, private.clone(), true);
        let child = parent.inherited(1, 2);
        assert_eq!([0, 5].map(|lowest| child.0.borrow().vacancy(lowest)), [1, 6]);

        parent.process_ended(1, End::Exit(0));
        assert!(!kept.is_closed() && !private.is_closed());
        child.exec();
        assert!(!kept.is_closed() && private.is_closed());
        assert_eq!(child.open_in(2, 0..=9), [0]);
    }
}
