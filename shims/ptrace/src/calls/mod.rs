//! The calls that only programs make. All others go to the table of `sim-os`.
//!
//! The real kernel is asked for nothing but changes to the caller's own memory.

mod identity;
mod mapping;
mod segments;
mod spawning;

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::c_int;
use sim_os::fd::{Errno, Result};
use sim_os::syscall::{self, Caller, Rule, Stop};

pub(crate) use self::mapping::follow_files;
pub(crate) use self::spawning::begin;
use crate::traced::Traced;
use crate::tracee::Call;

/// What a call comes to, if it doesn't fail.
pub(crate) enum Effect {
    Returns(u64),
    /// This thread is to start, and the call returns its id. With `waits`, it returns only when
    /// that has left the caller's memory.
    Starts {
        child: Traced,
        waits: bool,
    },
    /// The thread goes on somewhere else, with the registers that it has now.
    Jumps,
    /// The thread leaves. The status is the process's if it is the last.
    Leaves(ExitStatus),
}

pub(crate) fn serve(caller: &mut Traced, call: Call) -> Result<Effect> {
    const VFORK: c_int = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let [a, b, c, d, e, _] = call.arguments;
    let status = ExitStatus::from_raw((a as c_int & 0xff) << 8);
    match call.number {
        libc::SYS_clone => spawning::clone(caller, a as c_int, b, c, d, e),
        libc::SYS_fork => spawning::clone(caller, libc::SIGCHLD, 0, 0, 0, 0),
        libc::SYS_vfork => spawning::clone(caller, VFORK, 0, 0, 0, 0),
        libc::SYS_execve => spawning::execve(caller, libc::AT_FDCWD, a, b, c),
        libc::SYS_execveat => spawning::execve(caller, a as c_int, b, c, d),
        libc::SYS_exit => Ok(Effect::Leaves(status)),
        libc::SYS_exit_group => {
            crate::signals::exit(caller, status);
            Ok(Effect::Leaves(status))
        }
        libc::SYS_rt_sigreturn => {
            crate::signals::come_back(caller);
            Ok(Effect::Jumps)
        }
        _ => answer(caller, call).map(Effect::Returns),
    }
}

fn answer(caller: &mut Traced, call: Call) -> Result<u64> {
    let [a, b, c, d, ..] = call.arguments;
    match call.number {
        libc::SYS_mmap => mapping::mmap(caller, call),
        libc::SYS_munmap => mapping::munmap(caller, a, b),
        libc::SYS_mremap => mapping::mremap(caller, call),
        libc::SYS_mprotect => mapping::mprotect(caller, call),
        libc::SYS_msync => mapping::msync(caller, a, b, c as c_int),
        libc::SYS_madvise => mapping::madvise(caller, call),
        libc::SYS_mincore => mapping::mincore(caller, call),
        libc::SYS_shmget => segments::shmget(caller, a as c_int, b, c as c_int),
        libc::SYS_shmat => segments::shmat(caller, a as c_int, b, c as c_int),
        libc::SYS_shmdt => segments::shmdt(caller, a),
        libc::SYS_shmctl => segments::shmctl(caller, a as c_int, b as c_int, c),
        libc::SYS_arch_prctl => identity::arch_prctl(caller, a, b),
        libc::SYS_prctl => identity::prctl(caller, a as c_int, b),
        libc::SYS_set_tid_address => {
            caller.clear_tid = a;
            Ok(caller.thread.tid as u64)
        }
        libc::SYS_set_robust_list => {
            caller.robust_list.set(a);
            Ok(0)
        }
        libc::SYS_get_robust_list => {
            caller.put(b, &caller.robust_list.get()).and(caller.put(c, &24u64)).map(|()| 0)
        }
        number => {
            identity::answer(caller, number, [a, b, c, d]).unwrap_or_else(|| ask_os(caller, call))
        }
    }
}

fn ask_os(caller: &Traced, Call { number, arguments }: Call) -> Result<u64> {
    let unsupported = || caller.unsupported(format_args!("`{}`", name(number)));
    match syscall::rule(number) {
        Rule::Passed | Rule::Refused(syscall::Refusal::Unsupported) => Err(unsupported()),
        _ => match syscall::serve(
            Caller::traced(caller),
            number,
            arguments.map(|word| word as usize),
        ) {
            Ok(result) => Ok(result as u64),
            Err(Stop::Failed(errno)) => Err(errno),
            // It names a descriptor that the simulation doesn't have, and a tracee has no others.
            Err(Stop::Pass(_)) => Err(Errno::BADF),
        },
    }
}

pub(crate) fn name(number: libc::c_long) -> &'static str {
    syscall::name(number).unwrap_or("unknown")
}
