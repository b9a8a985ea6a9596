//! The memory of whoever makes a system call.
//!
//! Nothing here makes a `&mut [u8]` of it: a caller's buffers may be uninitialised, may overlap,
//! and may be in another process.

use std::borrow::Cow;
use std::ffi::CStr;
use std::marker::PhantomData;
use std::mem::MaybeUninit;
use std::{ptr, slice};

use crate::errno::{Errno, Result};
use crate::futex::Futex;

const PAGE_BYTES: usize = 4096;

/// An address space. What cannot be reached gives `EFAULT`.
pub trait Memory {
    /// Fills `into` from `address`.
    fn read(&self, address: usize, into: &mut [u8]) -> Result<()>;

    /// Copies `bytes` to `address`.
    fn write(&self, address: usize, bytes: &[u8]) -> Result<()>;

    /// The futex at `address`, which may be in shared memory unless it `is_private`.
    fn futex(&self, address: usize, is_private: bool) -> Futex;

    /// The word at `address`, which other threads access atomically.
    fn load(&self, address: usize) -> Result<u32> {
        let mut word = [0; 4];
        self.read(address, &mut word).map(|()| u32::from_ne_bytes(word))
    }

    /// The bytes of `span`.
    fn bytes(&self, span: Span) -> Result<Cow<'_, [u8]>> {
        let mut bytes = vec![0; span.length];
        self.read(span.address, &mut bytes).map(|()| bytes.into())
    }

    /// The C string at `address`, without its NUL, or `ENAMETOOLONG` past the longest path.
    fn string(&self, address: usize) -> Result<Cow<'_, [u8]>> {
        let mut text = Vec::new();
        while text.len() < libc::PATH_MAX as usize {
            // The next page need not be mapped.
            let address = address + text.len();
            let piece = self.bytes(Span { address, length: PAGE_BYTES - address % PAGE_BYTES })?;
            match CStr::from_bytes_until_nul(&piece) {
                Ok(end) => return Ok([&text, end.to_bytes()].concat().into()),
                Err(_) => text.extend_from_slice(&piece),
            }
        }
        Err(Errno(libc::ENAMETOOLONG))
    }
}

/// Our own address space. Whoever lends it vouches for every address but null.
pub(crate) struct Direct(());

impl Direct {
    /// # Safety
    ///
    /// Each address given to it must be null, or valid for what is asked while it is lent.
    pub(crate) const unsafe fn new() -> &'static Self {
        &Self(())
    }
}

impl Memory for Direct {
    #[inline]
    fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
        let from = Span { address, length: into.len() }.start()?;
        // SAFETY: see `new`.
        unsafe { into.as_mut_ptr().copy_from(from, into.len()) };
        Ok(())
    }

    #[inline]
    fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
        let to = Span { address, length: bytes.len() }.start()?;
        // SAFETY: see `new`.
        unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    fn futex(&self, address: usize, _: bool) -> Futex {
        Futex::within(0, address)
    }

    fn load(&self, address: usize) -> Result<u32> {
        use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
        let word = Span { address, length: size_of::<u32>() }.start()?;
        // SAFETY: see `new`.
        Ok(unsafe { AtomicU32::from_ptr(word.cast()) }.load(SeqCst))
    }

    #[inline]
    fn bytes(&self, span: Span) -> Result<Cow<'_, [u8]>> {
        // SAFETY: see `new`.
        Ok(unsafe { slice::from_raw_parts(span.start()?, span.length) }.into())
    }

    fn string(&self, address: usize) -> Result<Cow<'_, [u8]>> {
        // SAFETY: see `new`.
        Ok(unsafe { CStr::from_ptr(Span { address, length: 1 }.start()?.cast()) }.to_bytes().into())
    }
}

/// A run of the caller's bytes, laid out as C's `struct iovec`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Span {
    /// Where it begins.
    pub address: usize,
    /// How many there are.
    pub length: usize,
}

impl Span {
    /// C allows a null pointer with a length of 0. Rust does not.
    #[inline]
    fn start(self) -> Result<*mut u8> {
        match self {
            Self { length: 0, .. } => Ok(ptr::dangling_mut()),
            _ if self.address == 0 || self.length > isize::MAX as usize => Err(Errno::FAULT),
            _ => Ok(ptr::with_exposed_provenance_mut(self.address)),
        }
    }
}

/// The address of a `T` in the caller.
pub struct Ptr<T>(pub usize, PhantomData<T>);

impl<T> Clone for Ptr<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Ptr<T> {}

impl<T, U> From<*mut U> for Ptr<T> {
    fn from(pointer: *mut U) -> Self {
        Self::at(pointer.expose_provenance())
    }
}

impl<T> Ptr<T> {
    /// The `T` at `address`.
    #[inline(always)]
    pub const fn at(address: usize) -> Self {
        Self(address, PhantomData)
    }

    /// `None` for a null pointer.
    pub fn non_null(self) -> Option<Self> {
        (self.0 != 0).then_some(self)
    }

    /// The `U` that lies `offset` bytes on.
    pub fn field<U>(self, offset: usize) -> Ptr<U> {
        Ptr::at(self.0.wrapping_add(offset))
    }

    /// The item with this `index`, in an array that begins here.
    pub fn item(self, index: usize) -> Self {
        self.field(index * size_of::<T>())
    }

    /// The bytes of an array of `count` items that begins here.
    pub fn span(self, count: usize) -> Span {
        Span { address: self.0, length: count.saturating_mul(size_of::<T>()) }
    }
}

/// A C type that can be read from a caller.
///
/// # Safety
///
/// Any bytes are a valid value.
pub unsafe trait Plain: Sized {
    /// The value whose bytes are all 0.
    fn zeroed() -> Self {
        // SAFETY: any bytes are a valid value.
        unsafe { std::mem::zeroed() }
    }

    /// The value at `from`.
    fn read_from(memory: &dyn Memory, from: Ptr<Self>) -> Result<Self> {
        let mut value = MaybeUninit::<Self>::zeroed();
        // SAFETY: the bytes have been zeroed, and whatever replaces them is a valid value.
        unsafe {
            let bytes = slice::from_raw_parts_mut(value.as_mut_ptr().cast(), size_of::<Self>());
            memory.read(from.0, bytes).map(|()| value.assume_init())
        }
    }
}

/// A C type that can be written to a caller too.
///
/// # Safety
///
/// It has no padding but for fields that [`Plain::zeroed`] fills.
pub unsafe trait Dense: Plain {
    /// As C sees it.
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: every byte is initialised.
        unsafe { slice::from_raw_parts(ptr::from_ref(self).cast(), size_of::<Self>()) }
    }
}

macro_rules! implement {
    ($($trait:ident: $($type:ty),*;)*) => {$($(
        // SAFETY: these hold only integers and raw pointers, and the dense ones have no gaps.
        unsafe impl $trait for $type {}
    )*)*};
    ($($type:ty),*) => { implement!(Plain: $($type),*; Dense: $($type),*;); };
}

implement!(u8, i16, i32, u32, i64, u64, usize, Span, libc::pollfd, libc::rusage, libc::utsname);
implement!(libc::timespec, libc::timeval, libc::itimerspec);
implement!(libc::stat, libc::statx, libc::statfs64);
implement!(Plain: libc::epoll_event, libc::flock, libc::msghdr;);

// SAFETY: an array has no bytes but those of its items.
unsafe impl<T: Plain, const N: usize> Plain for [T; N] {}
// SAFETY: as above.
unsafe impl<T: Dense, const N: usize> Dense for [T; N] {}

/// The room that is left in the buffers of a read.
pub struct Sink<'m, 's> {
    memory: &'m dyn Memory,
    first: Span,
    others: &'s [Span],
    /// The buffer being filled, and how far.
    at: (usize, usize),
    room: usize,
    has_faulted: bool,
}

impl<'m> From<&'m mut [u8]> for Sink<'m, 'static> {
    #[inline]
    fn from(buffer: &'m mut [u8]) -> Self {
        let first = Span { address: buffer.as_mut_ptr().expose_provenance(), length: buffer.len() };
        // SAFETY: a sink writes only within its spans, and this one is borrowed for as long.
        let memory = unsafe { Direct::new() };
        Self { memory, first, others: &[], at: (0, 0), room: first.length, has_faulted: false }
    }
}

impl<'m, 's> Sink<'m, 's> {
    /// Has `read` fill `spans`. It gives `EFAULT` if any of them turns out to be out of reach.
    #[inline]
    pub fn over<T>(
        memory: &'m dyn Memory,
        spans: &'s [Span],
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        for span in spans {
            span.start()?;
        }
        let (&first, others) =
            spans.split_first().unwrap_or((&Span { address: 0, length: 0 }, &[]));
        let mut sink = Self { memory, first, others, at: (0, 0), room: 0, has_faulted: false };
        sink.rewind();
        read(&mut sink).and_then(|done| if sink.has_faulted { Err(Errno::FAULT) } else { Ok(done) })
    }

    /// Where the buffers lie.
    pub fn spans(&self) -> impl Iterator<Item = Span> {
        [self.first].into_iter().chain(self.others.iter().copied())
    }

    /// How many more bytes fit.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.room
    }

    /// Copies as much of `bytes` as fits, and returns how much that was.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> usize {
        let fitting = bytes.len().min(self.room);
        let mut rest = &bytes[..fitting];
        while !rest.is_empty() {
            let (index, filled) = self.at;
            let span = if index == 0 { self.first } else { self.others[index - 1] };
            let (now, later) = rest.split_at(rest.len().min(span.length - filled));
            self.has_faulted |= self.memory.write(span.address.wrapping_add(filled), now).is_err();
            self.at = if later.is_empty() { (index, filled + now.len()) } else { (index + 1, 0) };
            rest = later;
        }
        self.room -= fitting;
        fitting
    }

    /// Takes what `fill` puts in one piece after another, until it leaves one short or the room is
    /// used up. Returns how much that was.
    pub fn fill_with(&mut self, mut fill: impl FnMut(&mut [u8]) -> usize) -> usize {
        let (mut buffer, before) = ([0; 2 * PAGE_BYTES], self.room);
        while self.room > 0 {
            let piece = &mut buffer[..self.room.min(2 * PAGE_BYTES)];
            let filled = fill(piece);
            if self.put(&piece[..filled]) < piece.len() {
                break;
            }
        }
        before - self.room
    }

    /// Makes all the room free again.
    pub fn rewind(&mut self) {
        self.at = (0, 0);
        self.room =
            self.others.iter().fold(self.first.length, |sum, it| sum.saturating_add(it.length));
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::cell::RefCell;

    use super::*;

    /// Another process, with one page at [`Page::START`].
    pub(crate) struct Page(pub RefCell<[u8; PAGE_BYTES]>);

    impl Page {
        pub const START: usize = 16 * PAGE_BYTES;

        pub fn new() -> Self {
            Self(RefCell::new([b'.'; _]))
        }

        fn on(&self, address: usize, length: usize, f: impl FnOnce(&mut [u8])) -> Result<()> {
            let start = address.checked_sub(Self::START).ok_or(Errno::FAULT)?;
            self.0.borrow_mut().get_mut(start..start + length).map(f).ok_or(Errno::FAULT)
        }
    }

    impl Memory for Page {
        fn read(&self, address: usize, into: &mut [u8]) -> Result<()> {
            self.on(address, into.len(), |bytes| into.copy_from_slice(bytes))
        }

        fn write(&self, address: usize, bytes: &[u8]) -> Result<()> {
            self.on(address, bytes.len(), |room| room.copy_from_slice(bytes))
        }

        fn futex(&self, address: usize, _: bool) -> Futex {
            Futex::within(1, address)
        }
    }

    #[test]
    fn a_read_fills_buffers_in_turn_even_if_they_overlap() {
        let page = Page::new();
        let span = |(offset, length)| Span { address: Page::START + offset, length };
        let spans = [(0, 4), (9, 0), (2, 3)].map(span);
        assert_eq!(Sink::over(&page, &spans, |sink| Ok(sink.put(b"abcdefghij"))), Ok(7));
        assert_eq!(&page.0.borrow()[..6], b"abefg.");
        let past_the_end = [span((PAGE_BYTES - 1, 2))];
        assert_eq!(Sink::over(&page, &past_the_end, |sink| Ok(sink.put(b"ab"))), Err(Errno::FAULT));
    }

    #[test]
    fn a_string_may_end_where_its_page_does() {
        let (page, start) = (Page::new(), Page::START + PAGE_BYTES - 3);
        assert_eq!(page.string(start), Err(Errno::FAULT));
        page.write(start, b"ab\0").unwrap();
        assert_eq!(*page.string(start).unwrap(), *b"ab");
    }
}
