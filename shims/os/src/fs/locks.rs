//! Advisory locks: `flock`, and `fcntl`'s ranges owned by a process or by an open file.
//!
//! They all go when their files are closed and unmapped, which is how they die with their process. A
//! lock on a real file is settled among the hosts first, and then really taken, for other real processes.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::{Rc, Weak};

use libc::{c_int, pid_t};

use super::backing::call;
use super::file::File;
use super::metadata::FileId;
use super::refuse_if;
use crate::fd::{Errno, Readiness, Ready, Result, Wait};
use crate::with_files;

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
    Process(pid_t),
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

/// The locks of a run.
#[derive(Default)]
pub(super) struct Locks {
    held: RefCell<BTreeMap<FileId, Vec<Lock>>>,
    /// Has an edge whenever a lock is given up.
    releases: Readiness,
    serials: Cell<u64>,
}

/// Keeps the locks of an opening. Its mappings share that, so the locks outlive its descriptors.
pub(super) struct Claim {
    locks: Weak<Locks>,
    file: FileId,
    serial: u64,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some(locks) = self.locks.upgrade() else { return };
        locks.release(self.file, Owner::Opening(self.serial));
        locks.release(self.file, Owner::Whole(self.serial));
    }
}

impl Locks {
    pub fn new_serial(&self) -> u64 {
        self.serials.replace(self.serials.get() + 1)
    }

    fn release(&self, file: FileId, owner: Owner) {
        self.unlock(file, owner, &EVERYTHING);
    }

    fn lock(&self, file: FileId, lock: Lock, wait: Wait) -> Result<()> {
        let is_free = || refuse_if(self.obstacle(file, &lock).is_some(), libc::EAGAIN);
        self.releases.retry("a file lock", Ready::IN, wait, is_free)?;
        self.unlock(file, lock.owner, &lock.bytes);
        self.held.borrow_mut().entry(file).or_default().push(lock);
        Ok(())
    }

    fn obstacle(&self, file: FileId, wanted: &Lock) -> Option<Lock> {
        self.held.borrow().get(&file)?.iter().find(|lock| lock.excludes(wanted)).cloned()
    }

    fn unlock(&self, file: FileId, owner: Owner, bytes: &Range<u64>) {
        let mut held = self.held.borrow_mut();
        let Some(locks) = held.get_mut(&file) else { return };
        let is_hit = |lock: &mut Lock| lock.owner == owner && overlap(&lock.bytes, bytes);
        let hit: Vec<_> = locks.extract_if(.., is_hit).collect();
        for lock in &hit {
            let remains = [lock.bytes.start..bytes.start, bytes.end..lock.bytes.end];
            let remains = remains.into_iter().filter(|bytes| !bytes.is_empty());
            locks.extend(remains.map(|bytes| Lock { bytes, ..*lock }));
        }
        if locks.is_empty() {
            held.remove(&file);
        }
        drop(held);
        if !hit.is_empty() {
            crate::with(|_| self.releases.set(Ready::IN, Ready::IN));
        }
    }
}

impl File {
    /// `flock`, where no `kind` unlocks.
    pub fn lock(&self, kind: Option<LockKind>, wait: Wait) -> Result<()> {
        // Linux converts a lock by dropping it first, even if the new one is then refused.
        let (locks, file, owner) = (locks(), self.node().id(), Owner::Whole(self.serial));
        locks.release(file, owner);
        self.flock_really(libc::LOCK_UN)?;
        let Some(kind) = kind else { return Ok(()) };
        self.claim();
        locks.lock(file, Lock { owner, bytes: EVERYTHING, kind }, wait)?;
        let operation = if kind == LockKind::Shared { libc::LOCK_SH } else { libc::LOCK_EX };
        let really =
            self.flock_really(operation | if wait == Wait::Never { libc::LOCK_NB } else { 0 });
        really.inspect_err(|_| locks.release(file, owner))
    }

    /// The commands of `fcntl` that take a `flock`.
    pub fn lock_bytes(&self, command: c_int, request: &mut libc::flock) -> Result<()> {
        let (per_opening, wait) = match command {
            libc::F_GETLK | libc::F_SETLK => (false, Wait::Never),
            libc::F_SETLKW => (false, Wait::Forever),
            libc::F_OFD_GETLK | libc::F_OFD_SETLK => (true, Wait::Never),
            libc::F_OFD_SETLKW => (true, Wait::Forever),
            _ => return Err(Errno::INVAL),
        };
        refuse_if(self.is_path_only(), libc::EBADF)?;
        refuse_if(per_opening && request.l_pid != 0, libc::EINVAL)?;
        let owner = if per_opening {
            Owner::Opening(self.serial)
        } else {
            Owner::Process(crate::owner_pid())
        };
        if matches!(command, libc::F_GETLK | libc::F_OFD_GETLK) {
            return self.test_range(owner, request);
        }
        let (locks, file, bytes) = (locks(), self.node().id(), self.range_of(request)?);
        let Some(kind) = kind_of(request)? else {
            locks.unlock(file, owner, &bytes);
            return self.lock_really(command, None, &bytes);
        };
        let is_allowed =
            if kind == LockKind::Shared { self.is_readable() } else { self.is_writable() };
        refuse_if(!is_allowed, libc::EBADF)?;
        if crate::is_linked() {
            self.node().note_lock();
        }
        self.claim();
        locks.lock(file, Lock { owner, bytes: bytes.clone(), kind }, wait)?;
        self.lock_really(command, Some(kind), &bytes)
            .inspect_err(|_| locks.unlock(file, owner, &bytes))
    }

    /// A process that closes any descriptor of a file loses its locks. A duplicate has no real
    /// descriptor of its own whose closing would see to that.
    pub(super) fn release_locks_of(&self, pid: pid_t) {
        let (locks, file, owner) = (locks(), self.node().id(), Owner::Process(pid));
        if locks.held.borrow().get(&file).is_some_and(|all| all.iter().any(|it| it.owner == owner))
        {
            let _ = self.lock_really(libc::F_SETLK, None, &EVERYTHING);
        }
        locks.release(file, owner);
    }

    /// That of this opening, which is made when it is first needed.
    pub(super) fn claim(&self) -> Rc<Claim> {
        let (locks, file, serial) = (Rc::downgrade(&locks()), self.node().id(), self.serial);
        self.claim
            .borrow_mut()
            .get_or_insert_with(|| Rc::new(Claim { locks, file, serial }))
            .clone()
    }

    /// Gives up its share in the locks of this opening. A dead process's mapping may keep a real file open.
    pub(super) fn release_locks(&self) {
        self.claim.take();
        if self.has_real_locks.get() {
            let _ = self.flock_really(libc::LOCK_UN);
            let _ = self.lock_really(libc::F_OFD_SETLK, None, &EVERYTHING);
        }
    }

    fn flock_really(&self, operation: c_int) -> Result<()> {
        let Some(fd) = self.node().real_fd() else { return Ok(()) };
        self.has_real_locks.set(true);
        // SAFETY: it takes no pointers.
        call(|| unsafe { libc::flock(fd, operation) }).map(drop)
    }

    fn lock_really(
        &self,
        command: c_int,
        kind: Option<LockKind>,
        bytes: &Range<u64>,
    ) -> Result<()> {
        let Some(fd) = self.node().real_fd() else { return Ok(()) };
        self.has_real_locks.set(true);
        let request = to_flock(kind, bytes, 0);
        // SAFETY: these commands take a `flock`.
        call(|| unsafe { libc::fcntl(fd, command, &raw const request) }).map(drop)
    }

    fn test_range(&self, owner: Owner, request: &mut libc::flock) -> Result<()> {
        let kind = kind_of(request)?.ok_or(Errno::INVAL)?;
        let wanted = Lock { owner, bytes: self.range_of(request)?, kind };
        match locks().obstacle(self.node().id(), &wanted) {
            None => request.l_type = libc::F_UNLCK as _,
            Some(Lock { owner, bytes, kind }) => {
                let pid = if let Owner::Process(pid) = owner { pid } else { -1 };
                *request = to_flock(Some(kind), &bytes, pid);
            }
        }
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

fn locks() -> Rc<Locks> {
    with_files(|files| files.locks.clone())
}

fn to_flock(kind: Option<LockKind>, bytes: &Range<u64>, l_pid: pid_t) -> libc::flock {
    let l_type = match kind {
        Some(LockKind::Shared) => libc::F_RDLCK,
        Some(LockKind::Exclusive) => libc::F_WRLCK,
        None => libc::F_UNLCK,
    };
    let l_len = if bytes.end == EVERYTHING.end { 0 } else { (bytes.end - bytes.start) as i64 };
    libc::flock {
        l_type: l_type as _,
        l_whence: libc::SEEK_SET as _,
        l_start: bytes.start as i64,
        l_len,
        l_pid,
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
