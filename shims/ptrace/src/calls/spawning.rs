//! New threads, new processes and new programs.

use std::ffi::CString;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::c_int;
use sim_os::fd::{Errno, Result};
use sim_os::fs::PAGE_BYTES;
use sim_os::memory::{Memory, Span};
use sim_os::process::Thread;

use super::Effect;
use crate::invocation::Invocation;
use crate::load::{Loaded, load};
use crate::program::{Phase, Program};
use crate::roster;
use crate::space::Space;
use crate::traced::Traced;
use crate::tracee::Tracee;

/// What threads share, and processes don't.
const THREAD: c_int = libc::CLONE_THREAD | libc::CLONE_FS | libc::CLONE_FILES | libc::CLONE_SIGHAND;
const NAMESPACES: c_int = libc::CLONE_NEWNS
    | libc::CLONE_NEWCGROUP
    | libc::CLONE_NEWUTS
    | libc::CLONE_NEWIPC
    | libc::CLONE_NEWUSER
    | libc::CLONE_NEWPID
    | libc::CLONE_NEWNET;

pub(super) fn clone(
    caller: &Traced,
    flags: c_int,
    stack: u64,
    parent_tid: u64,
    child_tid: u64,
    tls: u64,
) -> Result<Effect> {
    let has = |flag| flags & flag == flag;
    let is_thread = has(THREAD | libc::CLONE_VM);
    if flags & NAMESPACES != 0 {
        return Err(Errno(libc::EPERM));
    }
    if !is_thread && flags & (THREAD | libc::CLONE_PARENT) != 0 {
        return Err(caller.unsupported(format_args!("`clone` with the flags {flags:#x}")));
    }
    caller.program.process.check_threads()?;
    let tracee = caller.must(caller.tracee.duplicate(has(libc::CLONE_VM)))?;
    tracee.change_registers(|registers| {
        registers.rax = 0;
        registers.rsp = if stack == 0 { registers.rsp } else { stack };
        registers.fs_base = if has(libc::CLONE_SETTLS) { tls } else { registers.fs_base };
    });
    let program = if is_thread { caller.program.clone() } else { fork(&caller.program, flags) };
    let thread = Thread::new(&program.process);
    thread.inherit(&caller.thread, !is_thread);
    let mut child = Traced { name: caller.name, ..Traced::join(&program, thread, tracee) };

    // As on Linux, a bad address here is no error.
    let tid = child.thread.tid;
    if has(libc::CLONE_PARENT_SETTID) {
        let _ = caller.put(parent_tid, &tid);
    }
    if has(libc::CLONE_PIDFD) {
        let _ = caller.put(parent_tid, &program.process.open_pidfd(0));
    }
    if has(libc::CLONE_CHILD_SETTID) {
        let _ = child.put(child_tid, &tid);
    }
    child.clear_tid = if has(libc::CLONE_CHILD_CLEARTID) { child_tid } else { 0 };
    Ok(Effect::Starts { child, waits: has(libc::CLONE_VFORK) && !is_thread })
}

fn fork(parent: &Program, flags: c_int) -> Rc<Program> {
    let child = roster::add(parent.process.fork());
    child.process.family.exit_signal.set(flags & libc::CSIGNAL);
    child.loaded.replace(parent.loaded.borrow().clone());
    child.space.replace(match flags & libc::CLONE_VM {
        0 => Rc::new(Space { id: roster::new_space().id, ..Space::clone(&parent.space()) }),
        _ => parent.space(),
    });
    child
}

pub(super) fn execve(
    caller: &mut Traced,
    at: RawFd,
    path: u64,
    arguments: u64,
    environment: u64,
) -> Result<Effect> {
    let mut path = caller.string(path as usize)?.into_owned();
    if path.is_empty() && at != libc::AT_FDCWD {
        path = format!("/proc/self/fd/{at}").into_bytes();
    }
    let path = CString::new(path).expect("it ends before its NUL");
    let arguments = strings(caller, arguments)?;
    // The variables differ from one shell to the next, which must not move the heap.
    let environment = sim_kernel::outside(|| strings(caller, environment))?;
    let (tracee, loaded) =
        load(&roster::tracer()?, at, Invocation { path, arguments, environment })?;

    let (program, tid) = (caller.program.clone(), caller.thread.tid);
    program.successor.set(Some(tracee));
    program.enter(Phase::Replacing(tid));
    let is_alone = || program.members.borrow().len() == 1;
    program.wait_until("other threads to leave", || is_alone() || program.dismisses(tid));
    if !program.dismisses(tid) {
        let tracee = program.successor.take().expect("the last to call `execve` survives");
        caller.let_go();
        program.release();
        program.enter(Phase::Running);
        *caller = begin(&program, caller.thread.lead(), tracee, loaded);
    }
    Ok(Effect::Jumps)
}

/// Makes `tracee` the whole of `program`, and the calling thread its `thread`.
pub(crate) fn begin(
    program: &Rc<Program>,
    thread: Rc<Thread>,
    tracee: Tracee,
    loaded: Loaded,
) -> Traced {
    sim_kernel::thread::set_name(&loaded.name());
    program.loaded.replace(Rc::new(loaded));
    program.space.replace(Rc::new(roster::new_space()));
    program.process.exec();
    Traced::join(program, thread, tracee)
}

/// The strings of a list that ends with a null pointer.
fn strings(caller: &Traced, list: u64) -> Result<Vec<CString>> {
    /// A quarter of the limit on the stack.
    const MAX_BYTES: usize = 2 << 20;
    let (mut strings, mut room) = (Vec::new(), MAX_BYTES);
    for entry in (list..).step_by(8).take_while(|_| list != 0) {
        let start @ 1.. = caller.get::<usize>(entry)? else { break };
        let mut bytes = Vec::new();
        let end = loop {
            // The next page need not be mapped.
            let (known, address) = (bytes.len(), start.wrapping_add(bytes.len()));
            let length = (PAGE_BYTES - address as u64 % PAGE_BYTES) as usize;
            bytes.extend(&*caller.bytes(Span { address, length })?);
            match bytes[known..].iter().position(|&byte| byte == 0) {
                Some(end) => break known + end,
                None if bytes.len() > room => break room,
                None => {}
            }
        };
        room = room.checked_sub(end + 1).ok_or(Errno(libc::E2BIG))?;
        strings.push(CString::new(&bytes[..end]).expect("it ends before its NUL"));
    }
    Ok(strings)
}
