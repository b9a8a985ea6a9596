//! Where the copies lie, and the way from an address in one back to the original.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::{Deref, Range};
use std::os::fd::FromRawFd;
use std::{io, ptr};

/// Each copy takes a handful of mappings, of which Linux allows 65,530 by default.
pub const MAX_COPIES: usize = 4096;

/// Clear of the heap and the stacks, so that addresses repeat from run to run.
const PREFERRED_START: usize = 0x3000_0000_0000;

/// Distances are multiples of this, so an address and its match differ only in their high bytes.
/// That keeps [`Image::adopt`](crate::Image::adopt) off small fields that lie beside padding.
const GRAIN: usize = 1 << 32;

/// A row of equal slots, each with room for a copy.
#[derive(Clone, Copy)]
pub(crate) struct Arena {
    start: usize,
    length: usize,
    /// A slot's size, which is a power of two, less one.
    mask: usize,
    /// Where the original begins.
    origin: usize,
}

/// Written once in each image, before any other image has code that runs.
static mut ARENA: Arena = Arena { start: 0, length: 0, mask: 0, origin: 0 };

impl Arena {
    /// Reserves slots for copies of `original`, and `extra` bytes after them.
    ///
    /// # Safety
    /// There is no copy yet, and no other thread runs.
    pub(crate) unsafe fn reserve(original: Range<usize>, extra: usize) -> io::Result<Arena> {
        let slot = original.len().next_power_of_two().max(GRAIN);
        let length = slot * MAX_COPIES;
        // SAFETY: without MAP_FIXED a mapping replaces nothing. The rest is the caller's promise.
        unsafe {
            let whole = PREFERRED_START..PREFERRED_START + GRAIN + length + extra;
            let start = map(whole, libc::PROT_NONE, libc::MAP_ANONYMOUS, -1, 0)?;
            let start = start + original.start.wrapping_sub(start) % GRAIN;
            ARENA = Arena { start, length, mask: slot - 1, origin: original.start };
            Ok(ARENA)
        }
    }

    /// How far the copy in `slot` lies from the original.
    pub(crate) fn distance(self, slot: usize) -> usize {
        (self.start + slot * (self.mask + 1)).wrapping_sub(self.origin)
    }

    /// Where the extra bytes begin.
    pub(crate) fn end(self) -> usize {
        self.start + self.length
    }

    /// Makes the arena known to the copy at `distance`.
    ///
    /// # Safety
    /// That copy is mapped, and has not run yet.
    pub(crate) unsafe fn introduce(self, distance: usize) {
        let theirs =
            original_address((&raw const ARENA).expose_provenance()).wrapping_add(distance);
        // SAFETY: this is the copy's `ARENA`, which nothing uses yet.
        unsafe { ptr::with_exposed_provenance_mut::<Arena>(theirs).write(self) };
    }
}

/// The place in the original that matches `address`, if that is in a copy. Otherwise `address`.
#[inline(always)]
pub fn original_address(address: usize) -> usize {
    // SAFETY: the arena no longer changes once another thread or image can read it.
    unsafe {
        let offset = address.wrapping_sub(ARENA.start);
        if offset < ARENA.length { ARENA.origin + (offset & ARENA.mask) } else { address }
    }
}

/// A static that is one for the whole real process: every image is given the original's.
pub struct Single<T>(T);

impl<T> Single<T> {
    /// For the initialiser of a static.
    pub const fn new(value: T) -> Single<T> {
        Single(value)
    }

    /// The original's static, given any image's.
    ///
    /// # Safety
    /// `item` is a whole static, or a field that such a static always has.
    #[inline(always)]
    pub unsafe fn original(item: &T) -> &T {
        // SAFETY: the original has the same at this place.
        unsafe { &*(original_address(&raw const *item as usize) as *const T) }
    }
}

impl<T> Deref for Single<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: a `Single` is made only as a static, or as a field of one.
        unsafe { Single::original(&self.0) }
    }
}

/// A private `mmap` at `place`. Returns where it went.
///
/// # Safety
/// With `MAP_FIXED`, nothing in use lies at `place`.
pub(crate) unsafe fn map(
    place: Range<usize>,
    access: c_int,
    flags: c_int,
    fd: c_int,
    offset: usize,
) -> io::Result<usize> {
    let flags = flags | libc::MAP_PRIVATE | libc::MAP_NORESERVE;
    let hint = place.start as *mut c_void;
    // SAFETY: as the caller promises.
    match unsafe { libc::mmap(hint, place.len(), access, flags, fd, offset as libc::off_t) } {
        libc::MAP_FAILED => Err(io::Error::last_os_error()),
        start => Ok(start.expose_provenance()),
    }
}

/// Changes the access to the pages that hold `range`.
///
/// # Safety
/// No use of those pages needs more access than `access`.
pub(crate) unsafe fn protect(range: Range<usize>, access: c_int) -> io::Result<()> {
    let pages = pages(range);
    // SAFETY: as the caller promises.
    match unsafe { libc::mprotect(pages.start as *mut c_void, pages.len(), access) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// The whole pages that hold `range`.
pub(crate) fn pages(range: Range<usize>) -> Range<usize> {
    // SAFETY: the call only returns a number.
    let page = unsafe { libc::getauxval(libc::AT_PAGESZ) } as usize;
    range.start / page * page..range.end.next_multiple_of(page)
}

/// An empty file that lives in memory.
pub(crate) fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string, and the descriptor is new.
    match unsafe {
        libc::memfd_create(c"image".as_ptr(), libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING)
    } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: nothing else owns it.
        fd => Ok(unsafe { File::from_raw_fd(fd) }),
    }
}
