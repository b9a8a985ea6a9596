//! What a program can get from its machine: its name, its cores and random bytes.

use libc::{c_int, utsname};
use sim_kernel::{host, thread};

use super::caller::{Caller, Outcome, only, real};
use crate::clock::Clock;
use crate::entropy;
use crate::errno::Errno;
use crate::memory::{Plain, Ptr};
use crate::process::about::MEMORY_BYTES;

pub fn getrandom(c: Caller<'_>, buffer: Ptr<u8>, length: usize, flags: c_int) -> Outcome {
    only(flags, (libc::GRND_NONBLOCK | libc::GRND_RANDOM | libc::GRND_INSECURE) as c_int)?;
    c.fill(&[buffer.span(length)], |sink| Ok(entropy::pour(sink)))
}

pub fn uname(c: Caller<'_>, out: Ptr<utsname>) -> Outcome<()> {
    let mut names = utsname::zeroed();
    // SAFETY: there is room for the answer.
    real(|| unsafe { libc::uname(&mut names) })?;
    names.nodename.fill(0);
    let name = host::name(host::current());
    names.nodename[..64].iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as _);
    c.write(out, &names)
}

pub fn sched_getaffinity(c: Caller<'_>, size: u32, out: Ptr<u8>) -> Outcome {
    let cores = host::cores(host::current());
    if (size as usize) < cores.div_ceil(8) {
        return Err(Errno::INVAL.into());
    }
    let byte = |at: usize| ((1_u16 << cores.saturating_sub(at * 8).min(8)) - 1) as u8;
    let mask: Vec<_> = (0..(cores.div_ceil(64) * 8).min(size as usize)).map(byte).collect();
    c.write_bytes(out, &mask).map(|()| mask.len())
}

/// A `struct sysinfo`, in words.
pub fn sysinfo(c: Caller<'_>, out: Ptr<[u64; 14]>) -> Outcome<()> {
    let uptime = Clock::Monotonic.at(sim_kernel::clock::now()).as_secs();
    c.write(out, &[uptime, 0, 0, 0, MEMORY_BYTES, MEMORY_BYTES / 2, 0, 0, 0, 0, 1, 0, 0, 1])
}

pub fn getcpu(c: Caller<'_>, core: Ptr<u32>, node: Ptr<u32>) -> Outcome<()> {
    c.write_optional(core, &0).and(c.write_optional(node, &0))
}

pub fn sched_yield(_: Caller<'_>) -> Outcome<()> {
    thread::yield_now();
    Ok(())
}

/// The seed picks which thread runs and where, so a wish about that is accepted and does nothing.
pub fn ignore(_: Caller<'_>) -> Outcome<()> {
    Ok(())
}

/// The call counts down from 20.
pub fn getpriority(_: Caller<'_>) -> Outcome {
    Ok(20)
}

pub fn sched_getparam(c: Caller<'_>, out: Ptr<c_int>) -> Outcome<()> {
    c.write(out, &0)
}
