//! Watching a simulated descriptor.

use std::os::fd::RawFd;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{fmt, io};

use sim_image::Single;
use sim_kernel::Confined;
use sim_os::fd::{self, OpenFile, Readiness, WatchKey};

/// Like an epoll set, this holds on to the open file and not to its number.
pub(super) struct Watched(Confined<Rc<OpenFile>>);

impl Watched {
    /// Fails as adding the descriptor to an epoll set would.
    pub(super) fn new(raw: RawFd) -> io::Result<Self> {
        let file = fd::get(raw)?;
        match file.readiness() {
            Some(_) => Ok(Self(Confined::new(file))),
            None => Err(io::Error::from_raw_os_error(libc::EPERM)),
        }
    }

    /// `None` outside the file's simulation.
    #[inline]
    pub(super) fn file(&self) -> Option<&OpenFile> {
        self.0.get().map(|file| &**file)
    }

    #[inline]
    pub(super) fn readiness(&self) -> Option<&Readiness> {
        self.file()?.readiness()
    }
}

impl UnwindSafe for Watched {}
impl RefUnwindSafe for Watched {}

impl fmt::Debug for Watched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watched")
    }
}

/// A key that nobody else has. It is odd, where those made of addresses are even.
pub(super) fn new_key() -> WatchKey {
    static NEXT: Single<AtomicUsize> = Single::new(AtomicUsize::new(1));
    WatchKey(NEXT.fetch_add(2, Relaxed))
}
