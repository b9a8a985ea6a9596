//! Unix signals, which are sent to a host and heard only there.

mod real;

use std::future::poll_fn;
use std::io;
use std::task::{Context, Poll};

use libc::c_int;
use sim_kernel::ambient;
use sim_os::signal::{Listener, listen};

use self::real::RealListener;
use crate::coop;
use crate::runtime::Handle;

/// Signals that cannot be caught, or that a handler cannot return from.
const FORBIDDEN: [c_int; 5] =
    [libc::SIGKILL, libc::SIGSTOP, libc::SIGILL, libc::SIGFPE, libc::SIGSEGV];

/// A signal number.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub struct SignalKind(c_int);

macro_rules! kinds {
    ($($name:ident = $number:ident,)*) => {$(
        #[doc = concat!("`", stringify!($number), "`.")]
        pub const fn $name() -> Self {
            Self(libc::$number)
        }
    )*};
}

impl SignalKind {
    /// The signal with this number.
    pub const fn from_raw(signum: c_int) -> Self {
        Self(signum)
    }

    /// The number.
    pub const fn as_raw_value(&self) -> c_int {
        self.0
    }

    kinds! {
        alarm = SIGALRM,
        child = SIGCHLD,
        hangup = SIGHUP,
        interrupt = SIGINT,
        io = SIGIO,
        pipe = SIGPIPE,
        quit = SIGQUIT,
        terminate = SIGTERM,
        user_defined1 = SIGUSR1,
        user_defined2 = SIGUSR2,
        window_change = SIGWINCH,
    }
}

impl From<c_int> for SignalKind {
    fn from(signum: c_int) -> Self {
        Self(signum)
    }
}

impl From<SignalKind> for c_int {
    fn from(kind: SignalKind) -> Self {
        kind.0
    }
}

/// The deliveries of one signal to this host. Those that come close together count as one.
#[derive(Debug)]
#[must_use = "a signal is only received when polled"]
pub struct Signal {
    simulated: Listener,
    real: Option<RealListener>,
}

impl Signal {
    /// Waits for the next delivery. Never `None`.
    pub async fn recv(&mut self) -> Option<()> {
        poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// Polls for the next delivery. Never `None`.
    pub fn poll_recv(&mut self, cx: &mut Context<'_>) -> Poll<Option<()>> {
        let poll = |cx: &mut Context<'_>| match (self.simulated.poll_recv(cx), &mut self.real) {
            (Poll::Pending, Some(real)) => real.poll_recv(cx),
            (polled, _) => polled,
        };
        coop::charge(cx, poll).map(Some)
    }
}

/// Listens for a signal. From now until the process ends, its default action is not taken.
#[track_caller]
pub fn signal(kind: SignalKind) -> io::Result<Signal> {
    let runtime = Handle::current();
    runtime.require_io();
    let number = kind.0;
    if number <= 0 || FORBIDDEN.contains(&number) {
        return Err(io::Error::other(format!("Refusing to register signal {number}")));
    }
    runtime.check_running()?;
    if number > libc::SIGRTMAX() {
        return Err(io::Error::other("signal too large"));
    }
    let real = ambient::is_current().then(|| RealListener::new(number)).transpose()?;
    Ok(Signal { simulated: listen(number), real })
}

/// Waits for `SIGINT`.
pub async fn ctrl_c() -> io::Result<()> {
    signal(SignalKind::interrupt())?.recv().await;
    Ok(())
}
