//! Who a program is, and what it may ask of the machine. The answers are the same everywhere.

use libc::{c_int, c_long};
use sim_os::fd::{Errno, Result};
use sim_os::memory::Memory;
use sim_os::process::PROGRAM_USER as USER;

use crate::traced::{NAME_BYTES, Traced};

/// Answers `number` if it is such a call.
pub(super) fn answer(caller: &Traced, number: c_long, arguments: [u64; 4]) -> Option<Result<u64>> {
    let [a, b, c, _] = arguments;
    let done = |result: Result<()>| result.map(|()| 0);
    let become_ids = |ids: &[u64]| match ids.iter().all(|&id| matches!(id as u32, USER | u32::MAX))
    {
        true => Ok(0),
        false => Err(Errno(libc::EPERM)),
    };
    Some(match number {
        libc::SYS_getuid | libc::SYS_geteuid | libc::SYS_getgid | libc::SYS_getegid => {
            Ok(USER.into())
        }
        libc::SYS_setfsuid | libc::SYS_setfsgid => Ok(USER.into()),
        libc::SYS_getresuid | libc::SYS_getresgid => {
            done([a, b, c].into_iter().try_for_each(|out| caller.put(out, &USER)))
        }
        libc::SYS_getgroups if a as c_int == 0 => Ok(1),
        libc::SYS_getgroups => caller.put(b, &USER).map(|()| 1),
        libc::SYS_setuid | libc::SYS_setgid => become_ids(&[a]),
        libc::SYS_setreuid | libc::SYS_setregid => become_ids(&[a, b]),
        libc::SYS_setresuid | libc::SYS_setresgid => become_ids(&[a, b, c]),
        libc::SYS_capget => capget(caller, a, b),

        // The seed decides who runs, one thread at a time, and memory is never swapped out.
        libc::SYS_sched_rr_get_interval => done(caller.put(b, &[0u64; 2])),
        libc::SYS_sched_get_priority_max | libc::SYS_sched_get_priority_min => {
            let is_real_time = matches!(a as c_int, libc::SCHED_FIFO | libc::SCHED_RR);
            Ok(u64::from(is_real_time)
                * if number == libc::SYS_sched_get_priority_max { 99 } else { 1 })
        }
        libc::SYS_membarrier if a == 0 => Ok(0x7f),
        libc::SYS_membarrier
        | libc::SYS_personality
        | libc::SYS_mlock
        | libc::SYS_mlock2
        | libc::SYS_mlockall
        | libc::SYS_munlock
        | libc::SYS_munlockall => Ok(0),

        // Each would show the real machine, and Linux can be built without it.
        libc::SYS_rseq
        | libc::SYS_mbind
        | libc::SYS_get_mempolicy
        | libc::SYS_set_mempolicy
        | libc::SYS_pkey_alloc
        | libc::SYS_pkey_free
        | libc::SYS_pkey_mprotect
        | libc::SYS_mseal
        | libc::SYS_sched_getattr => Err(Errno(libc::ENOSYS)),
        _ => return None,
    })
}

fn capget(caller: &Traced, header: u64, out: u64) -> Result<u64> {
    const VERSIONS: [u32; 3] = [0x1998_0330, 0x2007_1026, 0x2008_0522];
    let version: u32 = caller.get(header)?;
    if !VERSIONS.contains(&version) {
        caller.put(header, &VERSIONS[2])?;
        return if out == 0 { Ok(0) } else { Err(Errno::INVAL) };
    }
    let none = &[0; 24][..if version == VERSIONS[0] { 12 } else { 24 }];
    if out == 0 { Ok(0) } else { caller.write(out as usize, none).map(|()| 0) }
}

pub(super) fn arch_prctl(caller: &Traced, code: u64, value: u64) -> Result<u64> {
    const SET_GS: u64 = 0x1001;
    const SET_FS: u64 = 0x1002;
    const GET_FS: u64 = 0x1003;
    const GET_GS: u64 = 0x1004;
    const END_OF_MEMORY: u64 = 0x7fff_ffff_f000;
    let tracee = &caller.tracee;
    match code {
        SET_FS | SET_GS if value >= END_OF_MEMORY => return Err(Errno(libc::EPERM)),
        SET_FS => tracee.change_registers(|registers| registers.fs_base = value),
        SET_GS => tracee.change_registers(|registers| registers.gs_base = value),
        GET_FS => caller.put(value, &tracee.registers().fs_base)?,
        GET_GS => caller.put(value, &tracee.registers().gs_base)?,
        _ => return Err(Errno::INVAL),
    }
    Ok(0)
}

pub(super) fn prctl(caller: &mut Traced, option: c_int, value: u64) -> Result<u64> {
    const LAST_CAPABILITY: u64 = 40;
    let process = &caller.program.process;
    match option {
        libc::PR_SET_NAME => {
            let name = caller.string(value as usize)?.into_owned();
            let name = &name[..name.len().min(NAME_BYTES - 1)];
            caller.name = [0; NAME_BYTES];
            caller.name[..name.len()].copy_from_slice(name);
        }
        libc::PR_GET_NAME => caller.put(value, &caller.name)?,
        libc::PR_SET_PDEATHSIG if value > 64 => return Err(Errno::INVAL),
        libc::PR_SET_PDEATHSIG => process.family.orphan_signal.set(value as c_int),
        libc::PR_GET_PDEATHSIG => caller.put(value, &process.family.orphan_signal.get())?,
        libc::PR_SET_CHILD_SUBREAPER => process.family.adopts.set(value != 0),
        libc::PR_GET_CHILD_SUBREAPER => {
            caller.put(value, &c_int::from(process.family.adopts.get()))?
        }
        libc::PR_CAPBSET_READ if value > LAST_CAPABILITY => return Err(Errno::INVAL),
        libc::PR_GET_DUMPABLE | libc::PR_GET_NO_NEW_PRIVS | libc::PR_CAPBSET_READ => return Ok(1),
        libc::PR_GET_TIMERSLACK => return Ok(50_000),
        libc::PR_SET_DUMPABLE
        | libc::PR_SET_NO_NEW_PRIVS
        | libc::PR_SET_TIMERSLACK
        | libc::PR_SET_THP_DISABLE
        | libc::PR_GET_THP_DISABLE
        | libc::PR_SET_KEEPCAPS
        | libc::PR_GET_KEEPCAPS
        | libc::PR_GET_SECUREBITS
        | libc::PR_GET_SECCOMP
        | libc::PR_SET_PTRACER
        | sim_kernel::ambient::PR_IS_TRACED => {}
        // As from a Linux that lacks the option.
        _ => return Err(Errno::INVAL),
    }
    Ok(0)
}
