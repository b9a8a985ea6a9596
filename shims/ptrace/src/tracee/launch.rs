//! Starting a tracee, and sealing it before its first instruction.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::fd::RawFd;
use std::rc::Rc;

use super::real::{self, address};
use super::stub::{self, SCRATCH};
use super::{Call, Stub, TICK, TICK_SIGNAL, Tracee, Tracer};

/// Linux places mappings below a gap of this size, so it is part of every address.
pub(super) const STACK_LIMIT_BYTES: u64 = sim_kernel::thread::STACK_SIZE as u64;

/// What Linux gives a new program.
pub(crate) struct Image<'a> {
    /// The tracer's descriptor for an ELF file.
    pub(crate) file: RawFd,
    /// For `AT_EXECFN`.
    pub(crate) path: &'a CStr,
    pub(crate) arguments: &'a [CString],
    pub(crate) environment: &'a [CString],
    /// For `AT_RANDOM`.
    pub(crate) random: [u8; 16],
    pub(crate) user: u32,
}

/// Why there is no tracee.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LaunchError {
    /// What the real `execve` has answered.
    #[error(transparent)]
    Exec(io::Error),
    #[error(
        "this machine forbids tracing: `{0}` failed: {1}. Programs need ptrace, seccomp and \
         personality, and cannot run under `strace -f` or a debugger that follows children"
    )]
    Forbidden(&'static str, io::Error),
    #[error("it could not be prepared for tracing: {0}")]
    Other(#[from] io::Error),
}

impl Tracee {
    /// Starts `image`, stopped at its entry point and with no descriptors.
    pub(crate) fn launch(tracer: &Rc<Tracer>, image: &Image) -> Result<Self, LaunchError> {
        let tracee = Self::adopt(spawn(&tracer.stub, image)?, tracer);
        tracee.take_over()?;
        tracee.rewrite_stack(image)?;
        Ok(tracee)
    }

    /// Makes a tracee of a copy of our own process, in which this returns too, with `None`.
    ///
    /// # Safety
    /// The copy must not use the simulation, whose tracees and shared pages are not its own.
    pub(crate) unsafe fn fork(tracer: &Rc<Tracer>) -> Result<Option<Self>, LaunchError> {
        // SAFETY: each side goes on with memory of its own. As after any `fork`, a lock that another
        // real thread holds stays locked in the copy, which is the caller's risk.
        let pid = with_signals_blocked(|| match unsafe { real::call(libc::SYS_fork, []) }? {
            0 => {
                let calls = submission(&tracer.stub);
                // SAFETY: the calls point to constants. The tracer takes the trap.
                unsafe {
                    if calls
                        .iter()
                        .any(|(_, call)| real::call(call.number, call.arguments).is_err())
                    {
                        let _ = real::call(libc::SYS_exit_group, [1]);
                    }
                    std::arch::asm!("int3");
                }
                Ok(None)
            }
            pid => Ok(Some(pid as libc::pid_t)),
        })?;
        let Some(pid) = pid else { return Ok(None) };
        let tracee = Self::adopt(pid, tracer);
        tracee.take_over()?;
        Ok(Some(tracee))
    }

    /// Seals a child that has made its [`submission`], at its first stop.
    fn take_over(&self) -> Result<(), LaunchError> {
        self.wait()?;
        let options = libc::PTRACE_O_EXITKILL | libc::PTRACE_O_TRACESECCOMP;
        self.ptrace(libc::PTRACE_SETOPTIONS, 0, options as u64)?;
        self.registers.set(self.fetch_registers()?);
        if self.registers().cs != 0x33 {
            return Err(io::Error::other("it is not a 64-bit program").into());
        }
        self.map_stub()?;
        self.seal()
    }

    /// Borrows the first instruction, as there is no other code to make a call with yet.
    fn map_stub(&self) -> io::Result<()> {
        const SYSCALL_THEN_TRAP: u64 = 0xcc_05_0f;
        let mut registers = self.registers();
        let original = self.read_words::<1>(registers.rip)?[0];
        self.ptrace(libc::PTRACE_POKETEXT, registers.rip, SYSCALL_THEN_TRAP)?;
        registers.rax = libc::SYS_mmap as u64;
        (registers.rdi, registers.rsi) = (stub::BASE, stub::BYTES);
        registers.rdx = (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64;
        registers.r10 = (libc::MAP_SHARED | libc::MAP_FIXED_NOREPLACE) as u64;
        (registers.r8, registers.r9) = (0, 0);
        self.run_to_trap(registers)?;
        self.ptrace(libc::PTRACE_POKETEXT, registers.rip, original)?;
        match self.fetch_registers()?.rax {
            stub::BASE => Ok(()),
            error => Err(io::Error::from_raw_os_error(-(error as i32))),
        }
    }

    fn seal(&self) -> Result<(), LaunchError> {
        self.tracer().stub.lend_filter(TICK);
        let (mode, flags) = (libc::SECCOMP_SET_MODE_FILTER, libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW);
        let [closed, _, rdtsc, seccomp] = self.inject([
            Call::new(libc::SYS_close_range, [0, u32::MAX.into()]),
            Call::new(libc::SYS_setitimer, [libc::ITIMER_VIRTUAL as u64, SCRATCH + 16]),
            Call::new(libc::SYS_prctl, [libc::PR_SET_TSC as u64, libc::PR_TSC_SIGSEGV as u64]),
            Call::new(libc::SYS_seccomp, [mode.into(), flags, SCRATCH]),
        ])?;
        for (name, result) in [("close_range", closed), ("PR_SET_TSC", rdtsc), ("seccomp", seccomp)]
        {
            if result < 0 {
                let error = io::Error::from_raw_os_error(-result as i32);
                return Err(LaunchError::Forbidden(name, error));
            }
        }
        Ok(())
    }

    /// Takes the real machine out of the auxiliary vector. Moves the vectors to a round address,
    /// so that the stack does not follow the length of the environment.
    fn rewrite_stack(&self, image: &Image) -> io::Result<()> {
        const ROUND_BYTES: u64 = 64 << 10;
        let mut registers = self.registers();
        let strings = 3 + image.arguments.len() + image.environment.len();
        let mut vectors = vec![0; strings * 8];
        self.read(registers.rsp, &mut vectors)?;
        let path = image.path.to_bytes_with_nul();
        let start = (registers.rsp - path.len() as u64) & !(ROUND_BYTES - 1);
        let mut path_entry = 0;
        loop {
            let [key, value] = self.read_words(registers.rsp + vectors.len() as u64)?;
            let value = match key {
                libc::AT_SYSINFO_EHDR => stub::BASE,
                libc::AT_UID | libc::AT_EUID | libc::AT_GID | libc::AT_EGID => image.user.into(),
                libc::AT_SECURE => 0,
                libc::AT_ENTRY => self.tame_executable(image.file, value).map(|()| value)?,
                libc::AT_RANDOM => self.write(value, &image.random).map(|()| value)?,
                libc::AT_EXECFN => {
                    path_entry = vectors.len() + 8;
                    value
                }
                _ => value,
            };
            vectors.extend([key, value].map(u64::to_ne_bytes).as_flattened());
            if key == libc::AT_NULL {
                break;
            }
        }
        let path_at = start + vectors.len() as u64;
        vectors[path_entry..][..8].copy_from_slice(&path_at.to_ne_bytes());
        vectors.extend(path);
        registers.rsp = start;
        self.write_to_stack(registers.rsp, &vectors)?;
        self.registers.set(registers);
        Ok(())
    }
}

/// What the child does in the tracer's memory, while the tracer waits.
struct Steps<'a> {
    calls: &'a [(&'static str, Call)],
    failed: Option<(&'static str, io::Error)>,
}

/// The trap after `execve` is what stops a child. Faults get through any mask.
const MASK: u64 = !(1 << (libc::SIGTRAP - 1) | 1 << (TICK_SIGNAL - 1));

/// The calls by which a child asks to be traced. They leave it the stub as its descriptor 0.
fn submission(stub: &Stub) -> [(&'static str, Call); 8] {
    let prctl =
        |option: c_int, value: c_int| Call::new(libc::SYS_prctl, [option as u64, value as u64]);
    let no_core: &'static [u64; 2] = &[0; 2];
    [
        ("PR_SET_PDEATHSIG", prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL)),
        ("PR_SET_NO_NEW_PRIVS", prctl(libc::PR_SET_NO_NEW_PRIVS, 1)),
        ("setpgid", Call::new(libc::SYS_setpgid, [])),
        ("setrlimit", Call::new(libc::SYS_setrlimit, [libc::RLIMIT_CORE.into(), address(no_core)])),
        ("dup2", Call::new(libc::SYS_dup2, [stub.fd() as u64, 0])),
        ("fcntl", Call::new(libc::SYS_fcntl, [0, libc::F_SETFD as u64, 0])),
        ("ptrace", Call::new(libc::SYS_ptrace, [libc::PTRACE_TRACEME.into()])),
        ("sigprocmask", set_mask(const { &MASK }, std::ptr::null_mut())),
    ]
}

fn spawn(stub: &Stub, image: &Image) -> Result<libc::pid_t, LaunchError> {
    let pointers = |strings: &[CString]| -> Vec<u64> {
        strings.iter().map(|string| address(string.as_ptr())).chain([0]).collect()
    };
    let (arguments, environment) = (pointers(image.arguments), pointers(image.environment));
    let mut stack_limit = [0; 2];
    // SAFETY: the call writes one `rlimit`.
    unsafe {
        real::call(libc::SYS_getrlimit, [libc::RLIMIT_STACK.into(), address(&raw mut stack_limit)])
    }?;
    stack_limit[0] = STACK_LIMIT_BYTES;
    let (arguments, environment) = (address(&*arguments), address(&*environment));
    let exec = [1, address(c""), arguments, environment, libc::AT_EMPTY_PATH as u64];
    let own = [
        ("personality", Call::new(libc::SYS_personality, [libc::ADDR_NO_RANDOMIZE as u64])),
        (
            "setrlimit",
            Call::new(libc::SYS_setrlimit, [libc::RLIMIT_STACK.into(), address(&stack_limit)]),
        ),
        // Linux puts the number on the new stack.
        ("dup2", Call::new(libc::SYS_dup2, [image.file as u64, 1])),
        ("execve", Call::new(libc::SYS_execveat, exec)),
    ];
    let calls = [&submission(stub)[..], &own].concat();
    let mut steps = Steps { calls: &calls, failed: None };
    let pid = vfork(&mut steps)?;
    let Some((name, error)) = steps.failed else { return Ok(pid) };
    super::reap(pid);
    Err(match name {
        "execve" => LaunchError::Exec(error),
        _ => LaunchError::Forbidden(name, error),
    })
}

fn set_mask(new: &u64, old: *mut u64) -> Call {
    Call::new(libc::SYS_rt_sigprocmask, [libc::SIG_SETMASK as u64, address(new), address(old), 8])
}

/// Runs `make_child`, in whose child no handler of ours must run. It gives `None` there.
fn with_signals_blocked(
    make_child: impl FnOnce() -> io::Result<Option<libc::pid_t>>,
) -> io::Result<Option<libc::pid_t>> {
    let swap_mask = |new: u64| {
        let mut old = 0;
        let call = set_mask(&new, &raw mut old);
        // SAFETY: both masks are live.
        unsafe { real::call(call.number, call.arguments) }.map(|_| old)
    };
    let mask = swap_mask(u64::MAX)?;
    let child = make_child();
    if !matches!(child, Ok(None)) {
        swap_mask(mask)?;
    }
    child
}

fn vfork(steps: &mut Steps) -> io::Result<libc::pid_t> {
    extern "C" fn child(steps: *mut c_void) -> c_int {
        // SAFETY: the parent lent it, and waits.
        let steps = unsafe { &mut *steps.cast::<Steps>() };
        steps.failed = steps.calls.iter().find_map(|&(name, call)| {
            // SAFETY: what the calls point to is the parent's.
            Some((name, unsafe { real::call(call.number, call.arguments) }.err()?))
        });
        0
    }

    let mut stack = std::mem::MaybeUninit::<[u128; 2048]>::uninit();
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    let steps = std::ptr::from_mut(steps).cast();
    // SAFETY: the child has a stack of its own, allocates nothing, and is done with our memory
    // when this returns.
    let clone =
        || match unsafe { libc::clone(child, stack.as_mut_ptr().add(1).cast(), flags, steps) } {
            -1 => Err(io::Error::last_os_error()),
            pid => Ok(Some(pid)),
        };
    Ok(with_signals_blocked(|| sim_kernel::outside(clone))?.expect("only the parent comes back"))
}
