//! Whoever makes a system call: its arguments, its memory, and what it gets back.

use std::borrow::Cow;
use std::ffi::CString;
use std::io::{self, IoSlice};
use std::os::fd::RawFd;
use std::rc::Rc;
use std::slice;

use libc::c_int;
use smallvec::SmallVec;

use crate::errno::{Errno, Result};
use crate::fd::{self, OpenFile};
use crate::memory::{Dense, Direct, Memory, Plain, Ptr, Sink, Span};

/// What a call comes to.
pub type Outcome<T = usize> = std::result::Result<T, Stop>;

/// Paths to use in place of the arguments at these positions.
pub type Detours = Vec<(usize, CString)>;

/// Why a call has no result.
#[derive(Debug, PartialEq, Eq)]
pub enum Stop {
    /// It failed.
    Failed(Errno),
    /// It is the real kernel's to make.
    Pass(Detours),
}

impl Stop {
    /// The real kernel is to make the call as it stands.
    pub const PASS: Self = Self::Pass(Vec::new());
}

impl From<Errno> for Stop {
    fn from(errno: Errno) -> Self {
        Self::Failed(errno)
    }
}

/// One argument, which becomes whatever type the handler asks for.
#[derive(Clone, Copy)]
pub struct Word {
    pub(super) value: usize,
    pub(super) position: usize,
}

impl Word {
    #[inline]
    pub(super) fn all(&[a, b, c, d, e, f]: &[usize; 6]) -> [Self; 6] {
        [
            Self::at(0, a),
            Self::at(1, b),
            Self::at(2, c),
            Self::at(3, d),
            Self::at(4, e),
            Self::at(5, f),
        ]
    }

    #[inline(always)]
    fn at(position: usize, value: usize) -> Self {
        Self { value, position }
    }
}

/// What a handler can return.
pub(super) trait Answer {
    fn word(self) -> usize;
}

impl Answer for () {
    fn word(self) -> usize {
        0
    }
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl From<Word> for $type {
            #[inline(always)]
            fn from(word: Word) -> Self {
                word.value as Self
            }
        }

        impl Answer for $type {
            fn word(self) -> usize {
                self as usize
            }
        }
    )*};
}

integers!(i32, u32, i64, u64, usize);

impl<T> From<Word> for Ptr<T> {
    #[inline(always)]
    fn from(word: Word) -> Self {
        Self::at(word.value)
    }
}

/// The thread that makes a call. Its process is that of the simulated thread.
#[derive(Clone, Copy)]
pub struct Caller<'m> {
    pub(super) memory: &'m dyn Memory,
    pub(super) is_linked: bool,
}

impl<'m> Caller<'m> {
    /// Code in our own address space.
    ///
    /// # Safety
    ///
    /// Each call that it is used for must have the arguments that Linux requires.
    pub const unsafe fn linked() -> Self {
        // SAFETY: a handler touches only the memory that its call's arguments describe.
        Self { memory: unsafe { Direct::new() }, is_linked: true }
    }

    /// A thread of a traced program.
    pub fn traced(memory: &'m dyn Memory) -> Self {
        Self { memory, is_linked: false }
    }

    /// Whether `fd` is simulated. Allocators ask, so for linked code this touches nothing.
    pub(super) fn serves(self, fd: RawFd) -> bool {
        if self.is_linked { fd::is_simulated(fd) } else { fd::is_served(fd) }
    }

    /// `fd`, unless it is real.
    pub(super) fn served(self, fd: RawFd) -> Outcome<RawFd> {
        if self.serves(fd) { Ok(fd) } else { Err(Stop::PASS) }
    }

    /// The file behind `fd`, unless it is real.
    pub(super) fn file(self, fd: RawFd) -> Outcome<Rc<OpenFile>> {
        Ok(fd::get(self.served(fd)?)?)
    }

    pub(super) fn read<T: Plain>(self, from: Ptr<T>) -> Result<T> {
        T::read_from(self.memory, from)
    }

    /// `None` for a null pointer.
    pub(super) fn read_optional<T: Plain>(self, from: Ptr<T>) -> Result<Option<T>> {
        from.non_null().map(|from| self.read(from)).transpose()
    }

    pub(super) fn write<T: Dense>(self, to: Ptr<T>, value: &T) -> Outcome<()> {
        self.write_bytes(to.field(0), value.as_bytes())
    }

    /// Does nothing with a null pointer.
    pub(super) fn write_optional<T: Dense>(self, to: Ptr<T>, value: &T) -> Outcome<()> {
        to.non_null().map_or(Ok(()), |to| self.write(to, value))
    }

    pub(super) fn write_bytes(self, to: Ptr<u8>, bytes: &[u8]) -> Outcome<()> {
        Ok(self.memory.write(to.0, bytes)?)
    }

    pub(super) fn bytes(self, span: Span) -> Result<Cow<'m, [u8]>> {
        self.memory.bytes(span)
    }

    /// The C string at `from`, without its NUL.
    pub(super) fn string(self, from: impl Into<Ptr<u8>>) -> Result<Cow<'m, [u8]>> {
        self.memory.string(from.into().0)
    }

    /// An array of `struct iovec`.
    pub(super) fn spans(self, first: Ptr<Span>, count: usize) -> Result<SmallVec<[Span; 4]>> {
        if count > libc::UIO_MAXIOV as usize {
            return Err(Errno::INVAL);
        }
        self.read_all(first, count)
    }

    /// An array, in one go: each reach into another process is a real system call.
    pub(super) fn read_all<T: Dense>(
        self,
        first: Ptr<T>,
        count: usize,
    ) -> Result<SmallVec<[T; 4]>> {
        let bytes = self.bytes(first.span(count))?;
        // SAFETY: each chunk is as long as a `T`, of which any bytes are a valid value.
        let item = |chunk: &[u8]| unsafe { chunk.as_ptr().cast::<T>().read_unaligned() };
        Ok(bytes.chunks_exact(size_of::<T>()).map(item).collect())
    }

    pub(super) fn write_all<T: Dense>(self, first: Ptr<T>, items: &[T]) -> Outcome<()> {
        // SAFETY: every byte of a dense type is initialised.
        let bytes = unsafe { slice::from_raw_parts(items.as_ptr().cast(), size_of_val(items)) };
        self.write_bytes(first.field(0), bytes)
    }

    /// Has `read` fill `spans`.
    pub(super) fn fill<T>(
        self,
        spans: &[Span],
        read: impl FnOnce(&mut Sink<'_, '_>) -> Result<T>,
    ) -> Outcome<T> {
        Ok(Sink::over(self.memory, spans, read)?)
    }

    /// Gives `write` the bytes of `spans`.
    pub(super) fn drain<T>(
        self,
        spans: &[Span],
        write: impl FnOnce(&[IoSlice<'_>]) -> Result<T>,
    ) -> Outcome<T> {
        if let &[only] = spans {
            return Ok(write(&[IoSlice::new(&self.bytes(only)?)])?);
        }
        let parts = spans.iter().map(|&span| self.bytes(span)).collect::<Result<Vec<_>>>()?;
        Ok(write(&parts.iter().map(|part| IoSlice::new(part)).collect::<Vec<_>>())?)
    }
}

/// Fails the run, naming `call`, and gives the error for its caller.
pub fn unsupported(call: &str) -> Errno {
    sim_kernel::fail(format!("`{call}` is not supported in a simulation"));
    Errno(libc::ENOSYS)
}

/// `flags`, if it has none but those `allowed`.
pub(super) fn only(flags: c_int, allowed: c_int) -> Result<c_int> {
    if flags & !allowed == 0 { Ok(flags) } else { Err(Errno::INVAL) }
}

/// Calls glibc, for a linked caller whose call mixes real descriptors with simulated ones.
pub(super) fn real<T: TryInto<usize>>(call: impl FnOnce() -> T) -> Result<usize> {
    let failure = |_| Errno(io::Error::last_os_error().raw_os_error().unwrap_or(libc::EIO));
    sim_kernel::outside(|| call().try_into().map_err(failure))
}

/// The `S_IF*` bits of a real descriptor of ours, if it is open.
pub fn real_file_type(fd: RawFd) -> Option<libc::mode_t> {
    let mut status = libc::stat::zeroed();
    // SAFETY: there is room for the answer.
    real(|| unsafe { libc::fstat(fd, &mut status) }).ok().map(|_| status.st_mode & libc::S_IFMT)
}
