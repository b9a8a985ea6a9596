//! The real signals that the ambient simulation gets, from real threads and from other processes.

use std::os::fd::RawFd;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};
use std::{io, mem};

use libc::c_int;
use sim_image::Single;
use sim_kernel::{ambient, outside};

/// How often each signal has arrived.
static ARRIVALS: Single<[AtomicU64; 65]> = Single::new([const { AtomicU64::new(0) }; 65]);
/// Readable once any has.
static DOORBELL: Single<LazyLock<RawFd>> = Single::new(LazyLock::new(|| {
    // SAFETY: it takes no pointer.
    unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) }
}));

extern "C" fn handle(number: c_int) {
    ARRIVALS[number as usize].fetch_add(1, SeqCst);
    // SAFETY: it takes no pointer.
    outside(|| unsafe { libc::eventfd_write(**DOORBELL, 1) });
}

#[derive(Debug)]
pub(super) struct RealListener {
    number: usize,
    seen: u64,
    /// Names its watch of the doorbell.
    key: usize,
}

impl RealListener {
    /// `number` is that of a signal which can be caught.
    pub(super) fn new(number: c_int) -> io::Result<Self> {
        static KEYS: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));
        outside(|| {
            let handler = handle as *const () as libc::sighandler_t;
            // SAFETY: the doorbell exists by then, so the handler does only what a handler may.
            if **DOORBELL < 0 || unsafe { libc::signal(number, handler) } == libc::SIG_ERR {
                return Err(io::Error::last_os_error());
            }
            let number = number as usize;
            Ok(Self { number, seen: ARRIVALS[number].load(SeqCst), key: KEYS.fetch_add(1, SeqCst) })
        })
    }

    pub(super) fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        // SAFETY: there is room for the count.
        if outside(|| unsafe { libc::eventfd_read(**DOORBELL, &mut 0) }) == 0 {
            // It may have rung for another listener.
            ambient::wake_watchers(**DOORBELL);
        }
        let arrivals = ARRIVALS[self.number].load(SeqCst);
        if mem::replace(&mut self.seen, arrivals) != arrivals {
            return Poll::Ready(());
        }
        ambient::watch(**DOORBELL, self.key, libc::POLLIN, cx.waker());
        Poll::Pending
    }
}

impl Drop for RealListener {
    fn drop(&mut self) {
        ambient::unwatch(**DOORBELL, self.key);
    }
}
