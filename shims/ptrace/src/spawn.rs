//! Children of a linked process.

use std::cell::Cell;
use std::ffi::CString;
use std::ops::RangeInclusive;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::{cpu, outside, process};
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{self, Follow, Mappings};
use sim_os::process::{Process, Thread};
use sim_os::signal::{self, Action};

use crate::invocation::{Invocation, Spawn, Step};
use crate::load::{Loaded, load};
use crate::program::Program;
use crate::space::Space;
use crate::traced::Traced;
use crate::tracee::Tracee;
use crate::{calls, procfs, roster, run};

impl Spawn {
    /// `posix_spawn`. It blocks until the child runs its program.
    pub fn start(self) -> Result<pid_t> {
        let (program, thread) = new_child()?;
        let outcome = Rc::new(Cell::new(None));
        let (child, told) = (program.clone(), outcome.clone());
        run::start(self.invocation.path.to_string_lossy().into(), move || {
            thread.attach();
            let loaded = self
                .steps
                .iter()
                .try_for_each(|step| take(step, &thread))
                .and_then(|()| self.load());
            told.set(Some(loaded.as_ref().map(drop).map_err(|&errno| errno)));
            child.changed();
            match loaded {
                Ok((tracee, loaded)) => return Some(calls::begin(&child, thread, tracee, loaded)),
                Err(_) => roster::remove(&child),
            }
            child.process.abandon();
            None
        });
        program.wait_until("a program to start", || outcome.get().is_some());
        outcome.get().expect("it has been waited for").map(|()| program.process.pid)
    }

    fn load(&self) -> Result<(Tracee, Loaded)> {
        let (tracer, name) = (roster::tracer()?, self.invocation.path.as_bytes());
        let load = |path| {
            let invocation = outside(|| Invocation { path, ..self.invocation.clone() });
            load(&tracer, libc::AT_FDCWD, invocation)
        };
        let Some(search) =
            self.search.as_ref().filter(|_| !name.contains(&b'/') && !name.is_empty())
        else {
            return load(self.invocation.path.clone());
        };
        let mut refusal = Errno(libc::ENOENT);
        for folder in search.split(|&byte| byte == b':') {
            let path = [folder, if folder.is_empty() { b"" } else { b"/" }, name].concat();
            match load(CString::new(path).expect("both were C strings")) {
                Err(Errno(libc::ENOENT | libc::ENOTDIR)) => {}
                Err(Errno(libc::EACCES)) => refusal = Errno(libc::EACCES),
                loaded => return loaded,
            }
        }
        Err(refusal)
    }
}

/// Takes `step` as the child.
fn take(step: &Step, thread: &Thread) -> Result<()> {
    let process = &thread.process;
    match *step {
        Step::Default(signals) => {
            let named = (1..=64).filter(|number| signals >> (number - 1) & 1 != 0);
            named.for_each(|number| process.set_action(number, Default::default()));
        }
        Step::Mask(signals) => thread.set_mask(signals.into()),
        Step::StartSession => _ = process.start_session()?,
        Step::JoinGroup(group) => process.join_group(group)?,
        Step::Duplicate { from, to } if from == to => fd::set_close_on_exec(to, false)?,
        Step::Duplicate { from, to } => _ = fd::duplicate_onto(from, to, false)?,
        Step::Close(ref range) => close(process, range.clone()),
        Step::Open { fd, ref path, flags, mode } => {
            close(process, fd..=fd);
            let opened = fs::open(libc::AT_FDCWD, path.as_bytes(), flags, mode)?;
            if opened != fd {
                fd::duplicate_onto(opened, fd, flags & libc::O_CLOEXEC != 0)?;
                fd::close(opened)?;
            }
        }
        Step::Enter(ref path) => fs::resolve(libc::AT_FDCWD, path.as_bytes(), Follow::Always)?
            .node()?
            .make_working_directory()?,
        Step::EnterOpen(fd) => {
            fs::resolve(fd, b"", Follow::Always)?.node()?.make_working_directory()?
        }
    }
    Ok(())
}

fn close(process: &Process, range: RangeInclusive<RawFd>) {
    process.descriptors.open_in(process.pid, range).into_iter().for_each(|fd| _ = fd::close(fd));
}

/// `fork`. The child is a copy of our whole real process that has left the simulation. It makes
/// real system calls, which are served like those of any program.
pub fn fork() -> Result<pid_t> {
    let tracer = roster::tracer()?;
    let (program, thread) = new_child()?;
    // SAFETY: the copy leaves the simulation at once, and drops nothing of it.
    let tracee = match unsafe { Tracee::fork(&tracer) } {
        Ok(Some(tracee)) => tracee,
        Ok(None) => {
            sim_kernel::leave_after_fork();
            std::mem::forget((tracer, program, thread));
            return Ok(0);
        }
        Err(error) => {
            sim_kernel::fail(format!("`fork` cannot start a child: {error}"));
            return Err(Errno(libc::ENOSYS));
        }
    };
    program.space.replace(Rc::new(Space { files: Mappings::inherited(), ..roster::new_space() }));
    let invocation = Invocation { path: c"fork".into(), ..Invocation::default() };
    program.loaded.replace(Rc::new(Loaded { invocation, ..Loaded::default() }));
    let (parent, restorer) = (Process::current(), leave_handler as *const () as usize);
    for number in 1..=signal::LAST {
        program.process.set_action(number, Action { restorer, ..parent.action(number) });
    }
    let child = Traced::join(&program, thread, tracee);
    run::start("fork".into(), move || {
        child.thread.attach();
        Some(child)
    });
    Ok(program.process.pid)
}

/// Where the handlers that a child of `fork` has inherited return to. Linked ones need no such thing.
// SAFETY: it uses no stack, and the call does not return.
#[unsafe(naked)]
unsafe extern "C" fn leave_handler() -> ! {
    std::arch::naked_asm!("mov eax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// A child of the caller with its standard streams, and its thread, which has yet to be run.
fn new_child() -> Result<(Rc<Program>, Rc<Thread>)> {
    cpu::catch_up();
    if process::is_dead() {
        return Err(Errno::AGAIN);
    }
    Process::current().check_threads()?;
    if roster::is_new() {
        fs::supply(procfs::supply);
    }
    let program = roster::add(Process::current().fork());
    let child = &program.process;
    for fd in 0..=libc::STDERR_FILENO {
        child.descriptors.install(child.pid, fd, program.machine.console.stream(fd), false);
    }
    let thread = Thread::new(child);
    thread.inherit(&Thread::current(), true);
    Ok((program, thread))
}
