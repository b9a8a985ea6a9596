//! Mapped files.
//!
//! The pages are those of a real file, which the real kernel maps: a memfd that agrees with a
//! simulated file, or a real file itself. What is kept here is which file lies at which address.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::ops::Range;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{EACCES, EINVAL, ENODEV, PROT_WRITE, c_int, pid_t};

use super::backing::{Backing, by_descriptor, c_path, call};
use super::file::{File, KnownFailures};
use super::locks::Claim;
use super::metadata::{FileId, Metadata, PAGE_BYTES};
use super::node::{Node, Vnode};
use super::path::{Follow, resolve};
use super::refuse_if;
use crate::errno::{Errno, Result};
use crate::fd::OpenFile;
use crate::futex::Futex;

/// Keeps a file open, whatever becomes of its descriptors.
struct Source {
    node: Node,
    backing: RefCell<Rc<Backing>>,
    failures: KnownFailures,
    locks: Option<Rc<Claim>>,
}

impl Source {
    fn new(node: &Node, opening: Option<&File>) -> Result<Self> {
        let backing = RefCell::new(node.backing()?);
        node.retain();
        let failures = opening.map_or_else(|| KnownFailures::of(node), |it| it.failures.clone());
        Ok(Self { node: node.clone(), backing, failures, locks: opening.map(File::claim) })
    }

    /// Of a node that is not open.
    fn of(node: &Node) -> Result<Self> {
        let node = node.open(libc::O_RDONLY)?;
        let source = Self::new(&node, None);
        node.release();
        source
    }

    fn fd(&self) -> RawFd {
        self.backing.borrow().fd()
    }
}

impl Drop for Source {
    fn drop(&mut self) {
        self.node.release();
    }
}

/// What lies behind [`Mapping::anonymous`].
struct Anonymous {
    id: FileId,
    length: usize,
}

impl Vnode for Anonymous {
    fn id(&self) -> FileId {
        self.id
    }

    fn file_type(&self) -> libc::mode_t {
        libc::S_IFREG
    }

    fn path(&self) -> Vec<u8> {
        Vec::new()
    }

    fn metadata(&self) -> Result<Metadata> {
        Ok(Metadata::default())
    }

    fn open(&self, _: c_int) -> Result<Node> {
        Err(Errno(ENODEV))
    }

    fn backing(&self) -> Result<Rc<Backing>> {
        Backing::in_memory(self.length as u64).map(Rc::new)
    }
}

/// Some pages of a file, mapped or about to be.
#[derive(Clone)]
pub struct Mapping {
    source: Rc<Source>,
    offset: u64,
    length: usize,
    protection: c_int,
    is_shared: bool,
    may_write: bool,
    owner: pid_t,
}

impl Mapping {
    /// Makes the checks of `mmap`.
    pub fn new(
        open: &OpenFile,
        offset: u64,
        length: usize,
        protection: c_int,
        flags: c_int,
    ) -> Result<Self> {
        let file = open.downcast::<File>().ok_or(Errno(ENODEV))?;
        open.enter()?;
        refuse_if(file.is_path_only(), libc::EBADF)?;
        refuse_if(length == 0 || !offset.is_multiple_of(PAGE_BYTES), EINVAL)?;
        let length =
            length.checked_next_multiple_of(PAGE_BYTES as usize).ok_or(Errno(libc::ENOMEM))?;
        let is_shared = match flags & libc::MAP_TYPE {
            libc::MAP_SHARED | libc::MAP_SHARED_VALIDATE => true,
            libc::MAP_PRIVATE => false,
            _ => return Err(Errno::INVAL),
        };
        let may_write = is_shared && file.is_writable();
        refuse_if(!file.is_readable(), EACCES)?;
        refuse_if(is_shared && !may_write && protection & PROT_WRITE != 0, EACCES)?;
        refuse_if(file.node().is_directory(), ENODEV)?;
        let (source, owner) = (Rc::new(Source::new(file.node(), Some(file))?), crate::owner_pid());
        Ok(Self { source, offset, length, protection, is_shared, may_write, owner })
    }

    /// Zeros that belong to no file, and that processes can share.
    pub fn anonymous(length: usize) -> Result<Self> {
        refuse_if(length == 0, EINVAL)?;
        let length =
            length.checked_next_multiple_of(PAGE_BYTES as usize).ok_or(Errno(libc::ENOMEM))?;
        let id = FileId::new(crate::with_files(|files| files.mounts.new_file_system()), 0);
        let source = Rc::new(Source::new(&Node::new(Anonymous { id, length }), None)?);
        let (protection, owner) = (libc::PROT_READ | PROT_WRITE, crate::owner_pid());
        Ok(Self { source, offset: 0, length, protection, is_shared: true, may_write: true, owner })
    }

    /// A descriptor of our real process, to be mapped at the same offset.
    pub fn real_fd(&self) -> RawFd {
        self.source.fd()
    }

    /// Whether writes may ever reach the file through it.
    pub fn may_write(&self) -> bool {
        self.may_write
    }

    /// The part of it that lies within `range`, if it begins at `start`.
    fn part(&self, start: usize, range: &Range<usize>) -> Option<(usize, Self)> {
        let (from, to) = (start.max(range.start), (start + self.length).min(range.end));
        let offset = self.offset + (from - start) as u64;
        (from < to).then(|| (from, Self { offset, length: to - from, ..self.clone() }))
    }

    /// Maps it again at `start`, in our own address space, in place of what is there.
    fn renew(&self, start: usize, is_shared: bool) {
        let kind =
            if is_shared { libc::MAP_SHARED } else { libc::MAP_PRIVATE | libc::MAP_NORESERVE };
        let (flags, fd, offset) = (kind | libc::MAP_FIXED, self.real_fd(), self.offset as i64);
        // SAFETY: those pages are this mapping's, and go on showing the same bytes.
        let renewed = call(|| unsafe {
            libc::mmap(start as *mut _, self.length, self.protection, flags, fd, offset) as isize
        });
        if let Err(errno) = renewed {
            sim_kernel::fail(format!("a file could not be mapped again: {errno}"));
        }
    }
}

/// The files that are mapped in one address space. It must hear of each call that changes them.
#[derive(Clone, Default)]
pub struct Mappings {
    all: RefCell<BTreeMap<usize, Mapping>>,
    /// How many changes to files it has followed. That of our own space hears of each at once.
    followed: Cell<u64>,
}

impl Mappings {
    /// Those of the calling linked process, for a child of `fork`.
    pub fn inherited() -> Self {
        let (copy, pid) = (crate::with_files(|files| files.mappings.clone()), crate::owner_pid());
        copy.all.borrow_mut().retain(|_, it| it.owner == pid);
        copy
    }

    /// After `mmap`.
    pub fn insert(&self, address: usize, mapping: Mapping) {
        self.remove(address..address + mapping.length);
        if mapping.may_write && mapping.protection & PROT_WRITE != 0 {
            mapping.source.node.allow_mapped_writes();
        }
        self.all.borrow_mut().insert(address, mapping);
    }

    /// After `munmap`, and after any `mmap` with `MAP_FIXED`.
    pub fn remove(&self, range: Range<usize>) {
        self.take(range);
    }

    /// Whether `mprotect` may make `range` writable.
    pub fn may_write(&self, range: Range<usize>) -> bool {
        self.within(&range).iter().all(|(_, mapping)| mapping.may_write || !mapping.is_shared)
    }

    /// After `mprotect`.
    pub fn protect(&self, range: Range<usize>, protection: c_int) {
        for (start, mapping) in self.take(range) {
            self.insert(start, Mapping { protection, ..mapping });
        }
    }

    /// After `mremap`. An `old` range that is empty stays mapped too.
    pub fn remap(&self, old: Range<usize>, new: Range<usize>) {
        let first = self.within(&(old.start..old.start + 1)).pop();
        self.remove(old);
        self.remove(new.clone());
        if let Some((_, mapping)) = first {
            self.insert(new.start, Mapping { length: whole_pages(&new).len(), ..mapping });
        }
    }

    /// A copy of what lies in `range`, to be synced.
    pub fn excerpt(&self, range: Range<usize>) -> Excerpt {
        let parts = self.within(&range).into_iter().filter(|(_, mapping)| mapping.may_write);
        let bytes = |it: Mapping| {
            (
                it.source.node.clone(),
                it.source.failures.clone(),
                it.offset..it.offset + it.length as u64,
            )
        };
        Excerpt(parts.map(|(_, mapping)| bytes(mapping)).collect())
    }

    /// The futex at `address`, if others can share that memory.
    pub fn shared_futex(&self, address: usize) -> Option<Futex> {
        /// Keeps the ids of files apart from those of address spaces.
        const FILE: u64 = 1 << 63;
        let (start, mapping) = self.within(&(address..address + 1)).pop()?;
        let offset = mapping.offset as usize + (address - start);
        mapping.is_shared.then(|| Futex::within(FILE | mapping.source.node.id().0, offset))
    }

    /// Whether any file is mapped in `range`.
    pub fn touches(&self, range: Range<usize>) -> bool {
        // An allocator may unmap memory in the middle of a change here.
        let Ok(all) = self.all.try_borrow() else { return false };
        all.range(..range.end)
            .next_back()
            .is_some_and(|(start, it)| start + it.length > range.start)
    }

    /// Cuts a linked process off from its files. Its memory stays, for its destructors.
    pub(crate) fn process_ended(&self, pid: pid_t) {
        let ended: Vec<_> = self.all.borrow_mut().extract_if(.., |_, it| it.owner == pid).collect();
        for (start, mapping) in ended.into_iter().filter(|(_, mapping)| mapping.is_shared) {
            mapping.renew(start, false);
        }
    }

    /// Our own mappings of a real file must show the host's version, now that it has one.
    pub(super) fn follow(&self, node: &Node) {
        self.followed.update(|count| count + 1);
        let is_fit = |it: &Mapping| it.is_shared || it.protection & PROT_WRITE == 0;
        let all = self.all.borrow();
        let own = || all.iter().filter(|(_, it)| it.source.node.id() == node.id() && is_fit(it));
        let Some((_, first)) = node.original().and_then(|_| own().next()) else { return };
        let Ok(backing) = first.source.node.backing() else { return };
        let stale: Vec<_> = own().filter(|(_, it)| it.real_fd() != backing.fd()).collect();
        for (&start, mapping) in stale {
            mapping.source.backing.replace(backing.clone());
            mapping.renew(start, mapping.is_shared);
        }
    }

    /// The same for a program: what it must map in place of its shared mappings of real files, each
    /// with the arguments of `mmap`.
    pub fn replacements(&self) -> Vec<([u64; 6], Mapping)> {
        let changes = crate::with_files(|files| files.mappings.followed.get());
        if self.followed.replace(changes) == changes {
            return Vec::new();
        }
        let replace = |(&start, old): (&usize, &Mapping)| {
            old.source.node.original()?;
            // Other spaces may share the old source, and have yet to follow.
            let mut source =
                Source::new(&old.source.node, None).ok().filter(|it| it.fd() != old.real_fd())?;
            source.locks = old.source.locks.clone();
            let (length, protection) = (old.length as u64, old.protection as u64);
            let flags = (libc::MAP_SHARED | libc::MAP_FIXED) as u64;
            let arguments = [start as u64, length, protection, flags, 0, old.offset];
            Some((arguments, Mapping { source: Rc::new(source), ..old.clone() }))
        };
        let all = self.all.borrow();
        all.iter().filter(|(_, it)| it.is_shared && !it.may_write).filter_map(replace).collect()
    }

    fn within(&self, range: &Range<usize>) -> Vec<(usize, Mapping)> {
        let (all, range) = (self.all.borrow(), whole_pages(range));
        all.range(..range.end).rev().map_while(|(&start, it)| it.part(start, &range)).collect()
    }

    fn take(&self, range: Range<usize>) -> Vec<(usize, Mapping)> {
        let (taken, range) = (self.within(&range), whole_pages(&range));
        let mut all = self.all.borrow_mut();
        for (from, _) in &taken {
            let start = *all.range(..=from).next_back().expect("it is a part of one").0;
            let whole = all.remove(&start).expect("it has just been found");
            all.extend(
                [0..range.start, range.end..usize::MAX]
                    .iter()
                    .filter_map(|it| whole.part(start, it)),
            );
        }
        taken
    }
}

/// Parts of files. It keeps none of them open, since its owner may die waiting.
pub struct Excerpt(Vec<(Node, KnownFailures, Range<u64>)>);

impl Excerpt {
    /// `msync`. It blocks.
    pub fn sync(self, flags: c_int) -> Result<()> {
        let mut parts = self.0.into_iter().filter(|_| flags & libc::MS_SYNC != 0);
        parts.try_for_each(|(node, failures, bytes)| failures.report(&node, node.sync(bytes)))
    }
}

fn whole_pages(range: &Range<usize>) -> Range<usize> {
    const PAGE: usize = PAGE_BYTES as usize;
    range.start / PAGE * PAGE..range.end.div_ceil(PAGE).saturating_mul(PAGE)
}

/// Where the calling linked process has a shared mapping of the start of the file `fd`.
pub fn mapped_at(fd: RawFd) -> Option<usize> {
    let (id, owner) =
        (crate::fd::get(fd).ok()?.downcast::<File>()?.node().id(), crate::owner_pid());
    let is_it =
        |it: &Mapping| it.is_shared && (it.source.node.id(), it.offset, it.owner) == (id, 0, owner);
    crate::with_files(|files| {
        Some(*files.mappings.all.borrow().iter().find(|(_, it)| is_it(it))?.0)
    })
}

/// The futex at `address` in our own address space, if that is in a file which others can map too.
pub fn shared_futex(address: usize) -> Option<Futex> {
    crate::with_files(|files| files.mappings.shared_futex(address))
}

/// A path by which the real loader finds the caller's version of the library at `path`.
pub fn library(path: &[u8]) -> Result<CString> {
    let node = resolve(libc::AT_FDCWD, path, Follow::Always)?.node()?;
    if let Some(actual) = node.actual() {
        return Ok(c_path(&actual));
    }
    // The loader takes a path that it has seen for the same library, so the number stays taken.
    let source = Source::of(&node)?;
    // SAFETY: it takes no pointers.
    let fd = call(|| unsafe { libc::fcntl(source.fd(), libc::F_DUPFD_CLOEXEC, 0) })?;
    Ok(c_path(&by_descriptor(fd)))
}

/// A program that the real kernel can run.
pub struct Executable(Source);

/// Finds the program at `path`, with the checks of `execveat`.
pub fn executable(directory: RawFd, path: &[u8], follow: Follow) -> Result<Executable> {
    let node = resolve(directory, path, follow)?.node()?;
    let runs = node.metadata()?.attributes.permissions & 0o111 != 0;
    refuse_if(node.file_type() != libc::S_IFREG || !runs, EACCES)?;
    Source::of(&node).map(Executable)
}

impl Executable {
    /// A descriptor of our real process: of the real file, or of a memfd with the host's version.
    pub fn real_fd(&self) -> RawFd {
        self.0.fd()
    }

    /// Canonical, as the host sees it.
    pub fn path(&self) -> Vec<u8> {
        self.0.node.path()
    }

    /// Fills `buffer` from `offset` on, with zeros past the end. It takes no virtual time.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) {
        self.0.backing.borrow().read(offset, buffer);
    }
}
