//! Signals' types, laid out as the kernel of Linux has them.

use std::ops::{BitAnd, BitOr, Not};

use libc::{c_int, pid_t};

use crate::memory::{Dense, Plain};

/// The highest signal.
pub const LAST: c_int = 64;
/// From this signal on, several that are pending do not count as one.
pub(super) const FIRST_REAL_TIME: c_int = 32;

/// A set of signals, with bit 0 for signal 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Set(pub u64);

impl Set {
    /// No signal.
    pub const EMPTY: Self = Self(0);
    /// `SIGKILL` and `SIGSTOP`.
    pub const UNCATCHABLE: Self = Self(Self::of(libc::SIGKILL).0 | Self::of(libc::SIGSTOP).0);

    /// That one signal, or none if there is no such.
    pub const fn of(signal: c_int) -> Self {
        Self(if matches!(signal, 1..=LAST) { 1 << (signal - 1) } else { 0 })
    }

    /// Whether `signal` is in it.
    pub fn contains(self, signal: c_int) -> bool {
        self & Self::of(signal) != Self::EMPTY
    }
}

impl From<u64> for Set {
    fn from(bits: u64) -> Self {
        Self(bits)
    }
}

impl BitOr for Set {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Set {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Not for Set {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0)
    }
}

/// A `siginfo_t`, with the fields that `kill`, timers and `SIGCHLD` use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Info {
    /// `si_signo`.
    pub signal: c_int,
    /// `si_errno`.
    pub errno: c_int,
    /// `si_code`.
    pub code: c_int,
    gap: c_int,
    /// `si_pid`, `si_timerid`, or the low half of `si_addr`.
    pub pid: pid_t,
    /// `si_uid`, `si_overrun`, or the high half of `si_addr`.
    pub uid: u32,
    /// `si_value`, or `si_status`.
    pub value: u64,
    rest: [u64; 12],
}

impl Info {
    /// With zeroes in the other fields.
    pub fn new(signal: c_int, code: c_int) -> Self {
        Self { signal, code, ..Self::default() }
    }

    /// With `si_addr`, for a fault.
    pub fn at(self, address: u64) -> Self {
        Self { pid: address as pid_t, uid: (address >> 32) as u32, ..self }
    }

    /// With `si_pid` and `si_uid`.
    pub fn sent_by(self, pid: pid_t, uid: u32) -> Self {
        Self { pid, uid, ..self }
    }

    /// With `si_value`, or `si_status`.
    pub fn with_value(self, value: u64) -> Self {
        Self { value, ..self }
    }
}

/// The kernel's `struct sigaction`. The default is `SIG_DFL`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Action {
    /// An address, `SIG_DFL` or `SIG_IGN`.
    pub handler: usize,
    /// `SA_*`.
    pub flags: u64,
    /// Where the handler returns to.
    pub restorer: usize,
    /// What is blocked besides, while the handler runs.
    pub mask: Set,
}

impl Action {
    /// `SIG_IGN`.
    pub const IGNORE: Self =
        Self { handler: libc::SIG_IGN, flags: 0, restorer: 0, mask: Set::EMPTY };

    /// Whether it has this `SA_*` flag.
    pub fn has(self, flag: c_int) -> bool {
        self.flags & u64::from(flag as u32) != 0
    }

    /// Whether it runs a handler.
    pub fn catches(self) -> bool {
        !matches!(self.handler, libc::SIG_DFL | libc::SIG_IGN)
    }

    /// Whether `signal` has no effect under it.
    pub fn ignores(self, signal: c_int) -> bool {
        let is_harmless = matches!(Effect::of(signal), Effect::Ignore | Effect::Continue);
        self.handler == libc::SIG_IGN || self.handler == libc::SIG_DFL && is_harmless
    }
}

impl From<libc::sigaction> for Action {
    fn from(action: libc::sigaction) -> Self {
        // SAFETY: glibc's set begins with the kernel's.
        let mask = unsafe { (&raw const action.sa_mask).cast::<Set>().read() };
        Self {
            handler: action.sa_sigaction,
            flags: (action.sa_flags as u32).into(),
            restorer: 0,
            mask,
        }
    }
}

impl From<Action> for libc::sigaction {
    fn from(from: Action) -> Self {
        // SAFETY: zeroes are a valid action, and glibc's set begins with the kernel's.
        unsafe {
            let mut action: Self = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (from.handler, from.flags as c_int);
            (&raw mut action.sa_mask).cast::<Set>().write(from.mask);
            action
        }
    }
}

/// A `stack_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Stack {
    /// Its lowest address.
    pub base: usize,
    /// `SS_*`.
    pub flags: c_int,
    gap: c_int,
    /// In bytes.
    pub size: usize,
}

impl Stack {
    /// `SS_AUTODISARM`.
    pub const AUTO_DISARM: c_int = 1 << 31;

    /// Whether a thread with this stack pointer is on it.
    pub fn holds(self, pointer: u64) -> bool {
        (1..=self.size).contains(&(pointer as usize).wrapping_sub(self.base))
    }
}

impl Default for Stack {
    fn default() -> Self {
        Self { base: 0, flags: libc::SS_DISABLE, gap: 0, size: 0 }
    }
}

/// What a signal does to a process that neither catches nor ignores it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// Nothing.
    Ignore,
    /// Ends it.
    End,
    /// Freezes it.
    Stop,
    /// Lets it go on.
    Continue,
}

impl Effect {
    /// That of `signal`.
    pub fn of(signal: c_int) -> Self {
        match signal {
            libc::SIGCHLD | libc::SIGURG | libc::SIGWINCH => Self::Ignore,
            libc::SIGCONT => Self::Continue,
            libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => Self::Stop,
            _ => Self::End,
        }
    }
}

/// Whether code brings `signal` on itself. In linked code those are the real process's, whose
/// handlers belong to Rust's runtime and to the harness.
pub fn is_fault(signal: c_int) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    matches!(signal, SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGSYS | SIGTRAP)
}

macro_rules! dense {
    ($($type:ty: $bytes:literal),*) => {$(
        const _: () = assert!(size_of::<$type>() == $bytes);
        // SAFETY: it holds only integers.
        unsafe impl Plain for $type {}
        // SAFETY: its gaps are fields.
        unsafe impl Dense for $type {}
    )*};
}

dense!(Set: 8, Info: 128, Action: 32, Stack: 24);
