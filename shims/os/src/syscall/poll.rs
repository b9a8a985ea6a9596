//! `poll` and `select`.
//!
//! Real descriptors are looked at once, without waiting, because the simulation cannot wait in
//! real time. Only a wait without end on nothing but real descriptors is passed through.

use std::time::Duration;

use libc::{POLLERR, POLLHUP, POLLIN, POLLNVAL, POLLOUT, POLLPRI, c_int, pollfd, timespec};

use super::caller::{Caller, Outcome, Stop, real};
use super::signal::with_mask;
use crate::clock::{from_timespec, time_left, to_timespec};
use crate::errno::{Errno, Result};
use crate::fd::{self, PollEntry, Ready, Wait};
use crate::memory::{Dense, Ptr};
use crate::signal::Set;

#[cfg(target_arch = "x86_64")]
pub fn poll(c: Caller<'_>, first: Ptr<pollfd>, count: u32, millis: c_int) -> Outcome {
    poll_array(c, first, count, Wait::at_most(millis.try_into().ok().map(Duration::from_millis)))
}

pub fn ppoll(
    c: Caller<'_>,
    first: Ptr<pollfd>,
    count: u32,
    timeout: Ptr<timespec>,
    mask: Ptr<Set>,
) -> Outcome {
    timed(c, timeout, (Ok, to_timespec), |wait| {
        with_mask(c, mask, || poll_array(c, first, count, wait))
    })
}

#[cfg(target_arch = "x86_64")]
pub fn select(
    c: Caller<'_>,
    count: c_int,
    read: Ptr<u64>,
    write: Ptr<u64>,
    except: Ptr<u64>,
    timeout: Ptr<libc::timeval>,
) -> Outcome {
    let units = (|given| Ok(crate::clock::finer(given)), crate::clock::to_timeval);
    timed(c, timeout, units, |wait| select_sets(c, count, [read, write, except], wait))
}

pub fn pselect6(
    c: Caller<'_>,
    count: c_int,
    read: Ptr<u64>,
    write: Ptr<u64>,
    except: Ptr<u64>,
    timeout: Ptr<timespec>,
    mask: Ptr<usize>,
) -> Outcome {
    let (mask, sets) = (Ptr::at(c.read_optional(mask)?.unwrap_or(0)), [read, write, except]);
    timed(c, timeout, (Ok, to_timespec), |wait| {
        with_mask(c, mask, || select_sets(c, count, sets, wait))
    })
}

/// Runs `call` with the wait that `timeout` gives, and writes back what is left of it.
fn timed<T: Dense>(
    c: Caller<'_>,
    timeout: Ptr<T>,
    (decode, encode): (impl Fn(T) -> Result<timespec>, impl Fn(Duration) -> T),
    call: impl FnOnce(Wait) -> Outcome,
) -> Outcome {
    let length = c.read_optional(timeout)?.map(|given| from_timespec(decode(given)?));
    let wait = Wait::at_most(length.transpose()?);
    let outcome = call(wait);
    if let Wait::Until(deadline) = wait {
        c.write(timeout, &encode(time_left(deadline)))?;
    }
    outcome
}

fn poll_array(c: Caller<'_>, first: Ptr<pollfd>, count: u32, wait: Wait) -> Outcome {
    if count > fd::FIRST as u32 {
        return Err(Errno::INVAL.into());
    }
    let mut entries = c.read_all(first, count as usize)?;
    let ready = poll_mixed(c, &mut entries, wait)?;
    c.write_all(first, &entries).map(|()| ready)
}

fn select_sets(c: Caller<'_>, count: c_int, sets: [Ptr<u64>; 3], wait: Wait) -> Outcome {
    const ASKED: [i16; 3] = [POLLIN, POLLOUT, POLLPRI];
    const TOLD: [i16; 3] = [POLLIN | POLLHUP | POLLERR, POLLOUT | POLLERR, POLLPRI];
    let count = usize::try_from(count.min(fd::FIRST)).map_err(|_| Errno::INVAL)?;
    let sets = || (0..3).filter_map(|which| Some((which, sets[which].non_null()?)));
    let mut entries = Vec::new();
    for (which, set) in sets() {
        for (word, bits) in c.read_all(set, count.div_ceil(64))?.into_iter().enumerate() {
            let listed =
                (word * 64..count.min(word * 64 + 64)).filter(|fd| bits >> (fd % 64) & 1 == 1);
            entries.extend(listed.map(|fd| pollfd {
                fd: fd as _,
                events: ASKED[which],
                revents: 0,
            }));
        }
    }
    poll_mixed(c, &mut entries, wait)?;
    if entries.iter().any(|entry| entry.revents & POLLNVAL != 0) {
        return Err(Errno::BADF.into());
    }
    let mut ready = 0;
    for (which, set) in sets() {
        let mut words = vec![0_u64; count.div_ceil(64)];
        for entry in
            entries.iter().filter(|e| e.events == ASKED[which] && e.revents & TOLD[which] != 0)
        {
            words[entry.fd as usize / 64] |= 1 << (entry.fd % 64);
            ready += 1;
        }
        c.write_all(set, &words)?;
    }
    Ok(ready)
}

fn poll_mixed(c: Caller<'_>, entries: &mut [pollfd], wait: Wait) -> Outcome {
    let is_real = |entry: &pollfd| entry.fd >= 0 && c.is_linked && !c.serves(entry.fd);
    let is_simulated = |entry: &pollfd| entry.fd >= 0 && !is_real(entry);
    entries.iter_mut().for_each(|entry| entry.revents = 0);
    if entries.iter().any(is_real) {
        if wait == Wait::Forever && !entries.iter().any(is_simulated) {
            return Err(Stop::PASS);
        }
        // Linux marks the simulated entries invalid, and they are overwritten below.
        // SAFETY: there are that many entries.
        let _ = real(|| unsafe { libc::poll(entries.as_mut_ptr(), entries.len() as _, 0) });
    }
    let ready = entries.iter().filter(|entry| is_real(entry) && entry.revents != 0).count();
    let describe = |entry: &pollfd| {
        let interest = Ready::from_bits_retain(entry.events as u16);
        PollEntry { fd: entry.fd, interest, ready: Ready::NONE }
    };
    let mut simulated: Vec<_> = entries.iter().filter(|e| is_simulated(e)).map(describe).collect();
    let ready = ready + fd::poll(&mut simulated, if ready > 0 { Wait::Never } else { wait })?;
    for (entry, found) in entries.iter_mut().filter(|entry| is_simulated(entry)).zip(simulated) {
        entry.revents = found.ready.bits() as i16;
    }
    Ok(ready)
}
