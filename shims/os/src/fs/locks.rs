//! Advisory locks: `flock`, and `fcntl`'s ranges owned by a process or by an open file.
//!
//! They all go when their files are closed, which is how they die with their process.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;

use libc::c_int;

use super::file::File;
use super::inode::Ino;
use super::names::refuse_if;
use super::node::Node;
use crate::fd::{Errno, Readiness, Ready, Result, Wait};

const EVERYTHING: Range<u64> = 0..u64::MAX;

/// Whom a lock keeps out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// Writers.
    Shared,
    /// Everybody.
    Exclusive,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Owner {
    /// A disk has one process at a time.
    Process,
    /// The open file with this serial number.
    Opening(u64),
    /// The same through `flock`, whose locks have nothing to do with the others.
    Whole(u64),
}

#[derive(Clone)]
struct Lock {
    owner: Owner,
    bytes: Range<u64>,
    kind: LockKind,
}

impl Lock {
    fn excludes(&self, other: &Self) -> bool {
        self.owner != other.owner
            && matches!(self.owner, Owner::Whole(_)) == matches!(other.owner, Owner::Whole(_))
            && (self.kind == LockKind::Exclusive || other.kind == LockKind::Exclusive)
            && overlap(&self.bytes, &other.bytes)
    }
}

/// The locks on one disk.
#[derive(Default)]
pub(super) struct Locks {
    held: RefCell<BTreeMap<Ino, Vec<Lock>>>,
    /// Has an edge whenever a lock is given up.
    releases: Readiness,
    serials: Cell<u64>,
}

impl Locks {
    pub fn new_serial(&self) -> u64 {
        self.serials.replace(self.serials.get() + 1)
    }

    pub fn release(&self, ino: Ino, owner: Owner) {
        self.unlock(ino, owner, &EVERYTHING);
    }

    pub fn lock_whole(
        &self,
        ino: Ino,
        serial: u64,
        kind: Option<LockKind>,
        wait: Wait,
    ) -> Result<()> {
        // Linux converts a lock by dropping it first, even if the new one is then refused.
        let owner = Owner::Whole(serial);
        self.release(ino, owner);
        kind.map_or(Ok(()), |kind| self.lock(ino, Lock { owner, bytes: EVERYTHING, kind }, wait))
    }

    fn lock(&self, ino: Ino, lock: Lock, wait: Wait) -> Result<()> {
        let is_free = || refuse_if(self.obstacle(ino, &lock).is_some(), libc::EAGAIN);
        self.releases.retry("a file lock", Ready::IN, wait, is_free)?;
        self.unlock(ino, lock.owner, &lock.bytes);
        self.held.borrow_mut().entry(ino).or_default().push(lock);
        Ok(())
    }

    fn obstacle(&self, ino: Ino, wanted: &Lock) -> Option<Lock> {
        self.held.borrow().get(&ino)?.iter().find(|lock| lock.excludes(wanted)).cloned()
    }

    fn unlock(&self, ino: Ino, owner: Owner, bytes: &Range<u64>) {
        let mut held = self.held.borrow_mut();
        let Some(locks) = held.get_mut(&ino) else { return };
        let is_hit = |lock: &mut Lock| lock.owner == owner && overlap(&lock.bytes, bytes);
        let hit: Vec<_> = locks.extract_if(.., is_hit).collect();
        for lock in &hit {
            let remains = [lock.bytes.start..bytes.start, bytes.end..lock.bytes.end];
            let remains = remains.into_iter().filter(|bytes| !bytes.is_empty());
            locks.extend(remains.map(|bytes| Lock { bytes, ..*lock }));
        }
        if locks.is_empty() {
            held.remove(&ino);
        }
        drop(held);
        if !hit.is_empty() {
            crate::with(|_| self.releases.set(Ready::IN, Ready::IN));
        }
    }
}

impl File {
    /// `F_SETLK` and its kin.
    pub(super) fn lock_range(&self, owner: Owner, request: &libc::flock, wait: Wait) -> Result<()> {
        let (Node { disk, ino }, bytes) = (self.node(), self.range_of(request)?);
        let Some(kind) = kind_of(request)? else {
            disk.locks.unlock(*ino, owner, &bytes);
            return Ok(());
        };
        let is_allowed =
            if kind == LockKind::Shared { self.is_readable() } else { self.is_writable() };
        refuse_if(!is_allowed, libc::EBADF)?;
        disk.locks.lock(*ino, Lock { owner, bytes, kind }, wait)
    }

    /// `F_GETLK` and its kin.
    pub(super) fn test_range(&self, owner: Owner, request: &mut libc::flock) -> Result<()> {
        let Node { disk, ino } = self.node();
        let kind = kind_of(request)?.ok_or(Errno::INVAL)?;
        let wanted = Lock { owner, bytes: self.range_of(request)?, kind };
        let Some(Lock { owner, bytes, kind }) = disk.locks.obstacle(*ino, &wanted) else {
            request.l_type = libc::F_UNLCK as _;
            return Ok(());
        };
        *request = libc::flock {
            l_type: if kind == LockKind::Shared { libc::F_RDLCK } else { libc::F_WRLCK } as _,
            l_whence: libc::SEEK_SET as _,
            l_start: bytes.start as i64,
            l_len: if bytes.end == EVERYTHING.end { 0 } else { (bytes.end - bytes.start) as i64 },
            l_pid: if owner == Owner::Process { std::process::id() as c_int } else { -1 },
        };
        Ok(())
    }

    fn range_of(&self, request: &libc::flock) -> Result<Range<u64>> {
        let start = self.locate(request.l_start, request.l_whence.into())?;
        let other_end = start.checked_add_signed(request.l_len).ok_or(Errno::INVAL)?;
        Ok(match request.l_len {
            0 => start..EVERYTHING.end,
            1.. => start..other_end,
            _ => other_end..start,
        })
    }
}

fn kind_of(request: &libc::flock) -> Result<Option<LockKind>> {
    match request.l_type.into() {
        libc::F_RDLCK => Ok(Some(LockKind::Shared)),
        libc::F_WRLCK => Ok(Some(LockKind::Exclusive)),
        libc::F_UNLCK => Ok(None),
        _ => Err(Errno::INVAL),
    }
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}
