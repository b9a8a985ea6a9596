//! The numbers of descriptors, and which process owns each.
//!
//! There is one table for the whole simulation, because values that hold descriptors can move
//! between hosts. When a process ends its files are closed, but their numbers stay taken until
//! whatever holds them is dropped: a late destructor must not close somebody else's file.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::c_int;
use sim_kernel::{End, ProcessId, Subsystem, cpu, process, with};

use super::{Closing, Description, Errno, OpenFile, Result, Status};

/// The lowest simulated descriptor. Linux's default `fs.nr_open` keeps real ones below it.
pub const FIRST: RawFd = 1 << 20;

/// Whether `fd` is in the range of simulated descriptors. It need not be open.
pub fn is_simulated(fd: RawFd) -> bool {
    fd >= FIRST
}

/// Gives the calling process a descriptor for `description`. `flags` holds the access mode, the
/// status flags and `O_CLOEXEC`.
pub fn open(description: Rc<dyn Description>, flags: c_int) -> RawFd {
    const NOT_STATUS: c_int =
        libc::O_CLOEXEC | libc::O_CREAT | libc::O_EXCL | libc::O_NOCTTY | libc::O_TRUNC;
    let file = Rc::new(OpenFile::new(description, Status(flags & !NOT_STATUS)));
    insert(file, flags & libc::O_CLOEXEC != 0)
}

/// The file that `fd` refers to. Call [`OpenFile::enter`] before doing I/O on it.
#[inline]
pub fn get(fd: RawFd) -> Result<Rc<OpenFile>> {
    with(|table: &mut Table| Ok(table.entry(fd)?.file.clone()))
}

/// `close`.
pub fn close(fd: RawFd) -> Result<()> {
    // A caller that dies meanwhile finds its file closed already, and only frees the number.
    let _ = cpu::try_catch_up();
    with(|table: &mut Table| table.remove(fd))?.close();
    Ok(())
}

/// `dup`.
pub fn duplicate(fd: RawFd, close_on_exec: bool) -> Result<RawFd> {
    let file = get(fd)?;
    if file.is_closed() { Err(Errno::BADF) } else { Ok(insert(file, close_on_exec)) }
}

/// `dup2`, onto a descriptor that is open.
pub fn duplicate_onto(fd: RawFd, target: RawFd, close_on_exec: bool) -> Result<RawFd> {
    cpu::catch_up();
    let file = get(fd)?;
    if file.is_closed() || process::is_dead() {
        return Err(Errno::BADF);
    }
    if fd != target {
        let replaced = with(|table: &mut Table| {
            let replaced = table.take(target)?;
            table.put(target, file, close_on_exec);
            Ok(replaced)
        });
        replaced?.close();
    }
    Ok(target)
}

/// Whether `FD_CLOEXEC` is set.
pub fn close_on_exec(fd: RawFd) -> Result<bool> {
    with(|table: &mut Table| Ok(table.entry(fd)?.close_on_exec))
}

/// Sets or clears `FD_CLOEXEC`.
pub fn set_close_on_exec(fd: RawFd, on: bool) -> Result<()> {
    with(|table: &mut Table| table.entry(fd).map(|entry| entry.close_on_exec = on))
}

fn insert(file: Rc<OpenFile>, close_on_exec: bool) -> RawFd {
    with(|table: &mut Table| {
        let fd = table.vacancy();
        table.put(fd, file, close_on_exec);
        if process::is_dead() {
            table.disown(fd, End::Crash);
        }
        fd
    })
}

struct Entry {
    file: Rc<OpenFile>,
    /// `None` once the owner has ended.
    owner: Option<ProcessId>,
    close_on_exec: bool,
}

impl Entry {
    fn close(self) {
        if self.owner.is_some() {
            self.file.release(Closing::Asked);
        }
    }
}

#[derive(Default)]
struct Table {
    entries: Vec<Option<Entry>>,
    vacant: BinaryHeap<Reverse<RawFd>>,
    /// Each owned descriptor under the index of its host, so that a crash need not scan them all.
    owned: BTreeSet<(u32, RawFd)>,
}

impl Table {
    #[inline]
    fn slot(&mut self, fd: RawFd) -> Option<&mut Option<Entry>> {
        self.entries.get_mut(usize::try_from(fd.checked_sub(FIRST)?).ok()?)
    }

    #[inline]
    fn entry(&mut self, fd: RawFd) -> Result<&mut Entry> {
        self.slot(fd).and_then(Option::as_mut).ok_or(Errno::BADF)
    }

    fn vacancy(&mut self) -> RawFd {
        if let Some(Reverse(lowest)) = self.vacant.pop() {
            return lowest;
        }
        self.entries.push(None);
        FIRST + self.entries.len() as RawFd - 1
    }

    fn put(&mut self, fd: RawFd, file: Rc<OpenFile>, close_on_exec: bool) {
        let owner = process::current();
        file.retain();
        self.owned.insert((host_of(owner), fd));
        self.entries[(fd - FIRST) as usize] =
            Some(Entry { file, owner: Some(owner), close_on_exec });
    }

    fn take(&mut self, fd: RawFd) -> Result<Entry> {
        let entry = self.slot(fd).and_then(Option::take).ok_or(Errno::BADF)?;
        if let Some(owner) = entry.owner {
            self.owned.remove(&(host_of(owner), fd));
        }
        Ok(entry)
    }

    fn remove(&mut self, fd: RawFd) -> Result<Entry> {
        let entry = self.take(fd)?;
        self.vacant.push(Reverse(fd));
        Ok(entry)
    }

    /// Closes the file behind `fd` as its owner's end would, and keeps the number taken.
    fn disown(&mut self, fd: RawFd, how: End) {
        let Ok(entry) = self.entry(fd) else { return };
        let Some(owner) = entry.owner.take() else { return };
        entry.file.release(Closing::Ended(how));
        self.owned.remove(&(host_of(owner), fd));
    }
}

impl Subsystem for Table {
    fn process_ended(&mut self, process: ProcessId, how: End) {
        let host = host_of(process);
        let owned: Vec<_> = self.owned.range((host, 0)..=(host, RawFd::MAX)).copied().collect();
        for (_, fd) in owned {
            self.disown(fd, how);
        }
    }
}

fn host_of(process: ProcessId) -> u32 {
    process.host.index() as u32
}
