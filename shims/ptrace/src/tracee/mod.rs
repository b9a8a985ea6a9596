//! One real process under ptrace, which runs one thread of a program. Nothing here is simulated.
//!
//! Every tracee is a process and a child of the tracer, also when it shares its memory with others.
//! So each is killed and reaped in the same way, and none sees another end. A tracee has no
//! descriptors, and no real signal is ever delivered to it.

mod affinity;
mod filter;
mod frame;
mod launch;
mod random_device;
mod real;
mod spin;
mod stub;
mod vdso;

use std::cell::Cell;
use std::io;
use std::mem::{MaybeUninit, offset_of};
use std::os::fd::RawFd;
use std::rc::{Rc, Weak};
use std::time::Duration;

use libc::{c_int, c_long, c_uint, pid_t};
use sim_os::memory::Dense;

use self::affinity::Affinity;
pub(crate) use self::frame::Frame;
pub(crate) use self::launch::{Image, LaunchError};
use self::real::address;
pub(crate) use self::stub::Clocks;
use self::stub::{SCRATCH, Stub};

pub(crate) type Registers = libc::user_regs_struct;

/// A tracee stops whenever it has used this much CPU time.
const TICK_MICROS: u64 = 4_000;
const TICK: [u64; 4] = [0, TICK_MICROS, 0, TICK_MICROS];
const TICK_SIGNAL: c_int = libc::SIGVTALRM;
/// How many instructions a search for a spin may step through for each tick so far, and at most.
const STEPS_A_TICK: usize = 16;
const LONGEST_LAP: usize = 8192;

/// The resources that the real kernel limits for us.
pub(crate) const MEMORY: [u32; 3] = [libc::RLIMIT_DATA, libc::RLIMIT_AS, libc::RLIMIT_STACK];

/// A system call.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Call {
    pub(crate) number: c_long,
    pub(crate) arguments: [u64; 6],
}

impl Call {
    pub(crate) fn new<const N: usize>(number: c_long, given: [u64; N]) -> Self {
        let mut arguments = [0; 6];
        arguments[..N].copy_from_slice(&given);
        Self { number, arguments }
    }
}

/// Why a tracee has stopped.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    /// It makes this call, which the real kernel will skip.
    Call(Call),
    /// An instruction has faulted.
    Fault { signal: c_int, code: c_int, address: u64 },
    /// It reads the processor's counter. [`Tracee::answer_counter`] lets it go on.
    Counter(Instruction),
    /// It goes round a loop that changes nothing, until another does. It came there after about
    /// this share of the CPU time that it has used.
    Spin { share_before: f64 },
    /// It has used up the CPU time that it was given.
    Overrun,
}

/// The instructions that read the processor's counter, by their lengths.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Instruction {
    Rdtsc = 2,
    Rdtscp = 3,
}

/// What the tracees of one real thread have in common.
pub(crate) struct Tracer {
    pub(crate) stub: Stub,
    affinity: Affinity,
}

impl Tracer {
    pub(crate) fn new() -> io::Result<Rc<Self>> {
        Ok(Rc::new(Self { stub: Stub::new()?, affinity: Affinity::new()? }))
    }
}

pub(crate) struct Tracee {
    /// `None` once it is reaped, when the number may be another's.
    pid: Cell<Option<pid_t>>,
    /// What it will go on with.
    registers: Cell<Registers>,
    /// The real core to which it is tied.
    core: Cell<Option<u32>>,
    /// Its CPU time when that was last asked for.
    used: Cell<Duration>,
    /// What Linux has of its registers, if that is known. Each run begins with a store, which takes this.
    fetched: Cell<Option<Registers>>,
    /// The length of the loop in which it has stopped, if it has.
    lap: Cell<Option<usize>>,
    /// Its soft limits on [`MEMORY`].
    limits: Cell<[u64; 3]>,
    /// Weak, as the stack of a dead simulated thread keeps its tracee for good.
    tracer: Weak<Tracer>,
}

impl Tracee {
    fn adopt(pid: pid_t, tracer: &Rc<Tracer>) -> Self {
        // SAFETY: registers are numbers.
        let registers = Cell::new(unsafe { std::mem::zeroed() });
        Self {
            pid: Cell::new(Some(pid)),
            registers,
            core: None.into(),
            used: Cell::default(),
            fetched: None.into(),
            lap: None.into(),
            limits: [libc::RLIM_INFINITY, libc::RLIM_INFINITY, launch::STACK_LIMIT_BYTES].into(),
            tracer: Rc::downgrade(tracer),
        }
    }

    pub(crate) fn tracer(&self) -> Rc<Tracer> {
        self.tracer.upgrade().expect("no tracee is used after its run")
    }

    pub(crate) fn registers(&self) -> Registers {
        self.registers.get()
    }

    pub(crate) fn change_registers<R>(&self, change: impl FnOnce(&mut Registers) -> R) -> R {
        let mut registers = self.registers.get();
        let result = change(&mut registers);
        self.registers.set(registers);
        result
    }

    /// Lets it run until it needs the tracer, for no more real CPU time than about `patience`.
    pub(crate) fn resume(&self, patience: Duration) -> io::Result<Stop> {
        self.store_registers(self.registers())?;
        if let Some(lap) = self.lap.take()
            && let Some(spin) = self.spin(lap, &[])?
        {
            return Ok(spin);
        }
        let (mut ticks, mut since) = (Vec::new(), None);
        loop {
            let status = self.run()?;
            let now = self.fetch_registers()?;
            self.registers.set(now);
            if status >> 16 == libc::PTRACE_EVENT_SECCOMP {
                let arguments = [now.rdi, now.rsi, now.rdx, now.r10, now.r8, now.r9];
                return Ok(Stop::Call(Call { number: now.orig_rax as c_long, arguments }));
            }
            // SAFETY: the request fills a `siginfo_t`.
            let info: libc::siginfo_t = unsafe { self.fetch(libc::PTRACE_GETSIGINFO) }?;
            let (signal, code) = (info.si_signo, info.si_code);
            if signal == TICK_SIGNAL {
                let used = self.cpu_time()?;
                if used - *since.get_or_insert(used) >= patience {
                    return Ok(Stop::Overrun);
                }
                sim_kernel::outside(|| ticks.push(now));
                // The first may come at once.
                if ticks.len() > 1
                    && ticks.len().is_power_of_two()
                    && let Some(spin) =
                        self.spin(LONGEST_LAP.min(ticks.len() * STEPS_A_TICK), &ticks)?
                {
                    return Ok(spin);
                }
                continue;
            }
            if (signal, code) == (libc::SIGSEGV, libc::SI_KERNEL)
                && let Some(instruction) = self.counter_instruction()
            {
                return Ok(Stop::Counter(instruction));
            }
            // Any other was sent from the real machine, and is dropped.
            if code > 0 {
                // SAFETY: a fault comes with an address.
                let address = address(unsafe { info.si_addr() });
                return Ok(Stop::Fault { signal, code, address });
            }
        }
    }

    /// Sets what the call at which it has stopped returns: a value, or an error number.
    pub(crate) fn answer(&self, result: Result<u64, c_int>) {
        let word = result.unwrap_or_else(|errno| -i64::from(errno) as u64);
        self.change_registers(|registers| registers.rax = word);
    }

    /// Has it make `call` again, at which it has stopped.
    pub(crate) fn repeat(&self, call: Call) {
        const SYSCALL_BYTES: u64 = 2;
        self.change_registers(|registers| {
            (registers.rip, registers.rax) = (registers.rip - SYSCALL_BYTES, call.number as u64);
        });
    }

    fn counter_instruction(&self) -> Option<Instruction> {
        let is_next = |code: &[u8]| {
            let found = &mut [0; 3][..code.len()];
            self.read(self.registers().rip, found).is_ok() && found == code
        };
        (is_next(b"\x0f\x31").then_some(Instruction::Rdtsc))
            .or_else(|| is_next(b"\x0f\x01\xf9").then_some(Instruction::Rdtscp))
    }

    /// Completes `instruction` as if the counter showed `count` on the first core.
    pub(crate) fn answer_counter(&self, instruction: Instruction, count: u64) {
        self.change_registers(|registers| {
            (registers.rdx, registers.rax) = (count >> 32, count & u64::from(u32::MAX));
            registers.rip += instruction as u64;
            if instruction == Instruction::Rdtscp {
                registers.rcx = 0;
            }
        });
    }

    /// Has it make `calls` on the real machine, and gives what each returned.
    pub(crate) fn inject<const N: usize>(&self, calls: [Call; N]) -> io::Result<[i64; N]> {
        let stub = &self.tracer().stub;
        let (rip, rbx) = stub.post(&calls);
        self.run_to_trap(Registers { rip, rbx, r12: N as u64, ..self.registers() })?;
        Ok(std::array::from_fn(|index| stub.result(index)))
    }

    /// Has it make `mmap` with these `arguments`, but of the file that the tracer has as `fd`.
    pub(crate) fn map(
        &self,
        mut arguments: [u64; 6],
        fd: RawFd,
        writable: bool,
    ) -> io::Result<i64> {
        let stub = &self.tracer().stub;
        stub.lend(&stub.path_of(fd));
        let access = if writable { libc::O_RDWR } else { libc::O_RDONLY };
        // It has no other descriptor.
        arguments[4] = 0;
        let [opened, mapped, _] = self.inject([
            Call::new(libc::SYS_open, [SCRATCH, access as u64]),
            Call::new(libc::SYS_mmap, arguments),
            Call::new(libc::SYS_close, [0]),
        ])?;
        if opened < 0 {
            return Err(io::Error::from_raw_os_error(-opened as i32));
        }
        let [_, length, protection, flags, _, offset] = arguments;
        let is_code = protection & libc::PROT_EXEC as u64 != 0;
        if mapped >= 0 && is_code && flags & libc::MAP_SHARED as u64 == 0 {
            self.tame_code(fd, [mapped as u64, length, offset])?;
        }
        Ok(mapped)
    }

    /// Makes another like it, with a copy of its memory or with the same.
    pub(crate) fn duplicate(&self, shares_memory: bool) -> io::Result<Self> {
        let memory = if shares_memory { libc::CLONE_VM } else { 0 };
        let flags = memory | libc::CLONE_PARENT | libc::CLONE_PTRACE | libc::SIGCHLD;
        let [pid] = self.inject([Call::new(libc::SYS_clone, [flags as u64])])?;
        if pid < 0 {
            return Err(io::Error::from_raw_os_error(-pid as i32));
        }
        let child = Self::adopt(pid as pid_t, &self.tracer());
        child.wait()?;
        child.registers.set(self.registers());
        child.core.set(self.core.get());
        child.limits.set(self.limits.get());
        self.tracer().stub.lend(TICK.as_bytes());
        child.inject([Call::new(libc::SYS_setitimer, [libc::ITIMER_VIRTUAL as u64, SCRATCH])])?;
        Ok(child)
    }

    /// Fills `bytes` from its memory.
    pub(crate) fn read(&self, from: u64, bytes: &mut [u8]) -> io::Result<()> {
        let length = bytes.len();
        // SAFETY: the call writes to `bytes` alone.
        unsafe { self.transfer(libc::SYS_process_vm_readv, bytes.as_mut_ptr(), from, length) }
    }

    pub(crate) fn read_words<const N: usize>(&self, from: u64) -> io::Result<[u64; N]> {
        let mut words = [[0; 8]; N];
        self.read(from, words.as_flattened_mut())?;
        Ok(words.map(u64::from_ne_bytes))
    }

    /// Copies `bytes` to its memory.
    pub(crate) fn write(&self, to: u64, bytes: &[u8]) -> io::Result<()> {
        // SAFETY: the call only reads `bytes`.
        unsafe { self.transfer(libc::SYS_process_vm_writev, bytes.as_ptr(), to, bytes.len()) }
    }

    /// The same, where its stack may have to grow. That happens only when it writes there itself.
    fn write_to_stack(&self, to: u64, bytes: &[u8]) -> io::Result<()> {
        self.write(to, bytes).or_else(|_| {
            self.inject([Call::new(libc::SYS_getcpu, [to])])?;
            self.write(to, bytes)
        })
    }

    /// # Safety
    /// `ours` must be good for what `call` does with `length` bytes.
    unsafe fn transfer(
        &self,
        call: c_long,
        ours: *const u8,
        theirs: u64,
        length: usize,
    ) -> io::Result<()> {
        if length == 0 {
            return Ok(());
        }
        let (pid, length) = (self.pid()?, length as u64);
        let (ours, theirs) = ([address(ours), length], [theirs, length]);
        // SAFETY: each list is one `iovec`, and the caller vouches for ours.
        let moved = unsafe { real::call(call, [pid, address(&ours), 1, address(&theirs), 1]) }?;
        if moved == length { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::EFAULT)) }
    }

    /// Sets its soft limits on [`MEMORY`].
    pub(crate) fn limit(&self, limits: [u64; 3]) -> io::Result<()> {
        if self.limits.replace(limits) == limits {
            return Ok(());
        }
        for (resource, soft) in MEMORY.into_iter().zip(limits) {
            let (pid, mut old) = (self.pid()?, [0u64; 2]);
            // SAFETY: the calls write and read one `rlimit`.
            unsafe {
                real::call(libc::SYS_prlimit64, [pid, resource.into(), 0, address(&raw mut old)])?;
                real::call(
                    libc::SYS_prlimit64,
                    [pid, resource.into(), address(&[soft.min(old[1]), old[1]])],
                )?;
            }
        }
        Ok(())
    }

    /// How much real CPU time it has used since this was last called.
    pub(crate) fn take_cpu_time(&self) -> io::Result<Duration> {
        self.cpu_time().map(|total| total.saturating_sub(self.used.replace(total)))
    }

    fn cpu_time(&self) -> io::Result<Duration> {
        const CPUCLOCK_SCHED: u64 = 2;
        let (clock, mut time) = (!self.pid()? << 3 | CPUCLOCK_SCHED, [0u64; 2]);
        // SAFETY: the call fills a `timespec`.
        unsafe { real::call(libc::SYS_clock_gettime, [clock, address(&raw mut time)]) }?;
        Ok(Duration::new(time[0], time[1] as u32))
    }

    /// What the real `/proc` says of its mappings.
    pub(crate) fn real_maps(&self) -> io::Result<Vec<u8>> {
        let pid = self.pid()?;
        sim_kernel::outside(|| std::fs::read(format!("/proc/{pid}/maps")))
    }

    /// Ends it, if that has not happened yet.
    pub(crate) fn kill(&self) {
        if let Some(pid) = self.pid.take() {
            // SAFETY: the call touches no memory, and the child is ours until it is reaped.
            let _ = unsafe { real::call(libc::SYS_kill, [pid as u64, libc::SIGKILL as u64]) };
            reap(pid);
        }
    }

    fn pid(&self) -> io::Result<u64> {
        self.pid.get().map(|pid| pid as u64).ok_or(io::Error::from_raw_os_error(libc::ESRCH))
    }

    fn run_to_trap(&self, registers: Registers) -> io::Result<()> {
        self.store_registers(registers)?;
        loop {
            match libc::WSTOPSIG(self.run()?) {
                libc::SIGTRAP => return Ok(()),
                libc::SIGSEGV | libc::SIGBUS | libc::SIGILL => {
                    return Err(io::Error::other("it has unmapped the tracer's code"));
                }
                _ => {}
            }
        }
    }

    /// Lets it go on until its next stop.
    fn run(&self) -> io::Result<c_int> {
        self.tracer().affinity.share(self.pid()?, &self.core);
        self.ptrace(libc::PTRACE_CONT, 0, 0)?;
        self.wait()
    }

    /// Waits for its next stop.
    fn wait(&self) -> io::Result<c_int> {
        let status = wait(self.pid()?)?;
        if libc::WIFSTOPPED(status) {
            return Ok(status);
        }
        self.pid.set(None);
        Err(io::Error::other(match libc::WTERMSIG(status) {
            libc::SIGSYS => "it made a 32-bit system call",
            _ => "the real machine killed it, perhaps for lack of memory",
        }))
    }

    fn store_registers(&self, registers: Registers) -> io::Result<()> {
        // No number: the call at which it has stopped is skipped, and never restarted.
        let registers = Registers { orig_rax: u64::MAX, ..registers };
        let Registers { rax, orig_rax, .. } = registers;
        // SAFETY: the registers are all words.
        let is_same = |it: Registers| unsafe { real::bytes_of(&it) == real::bytes_of(&registers) };
        if !self.fetched.take().is_some_and(|it| is_same(Registers { rax, orig_rax, ..it })) {
            return self.ptrace(libc::PTRACE_SETREGS, 0, address(&registers));
        }
        // That is all that most calls change, and quicker.
        self.ptrace(libc::PTRACE_POKEUSER, offset_of!(Registers, rax) as u64, rax)?;
        self.ptrace(libc::PTRACE_POKEUSER, offset_of!(Registers, orig_rax) as u64, orig_rax)
    }

    fn fetch_registers(&self) -> io::Result<Registers> {
        // SAFETY: the request fills the registers.
        unsafe { self.fetch(libc::PTRACE_GETREGS) }.inspect(|&it| self.fetched.set(Some(it)))
    }

    /// # Safety
    /// `request` must fill a `T`.
    unsafe fn fetch<T>(&self, request: c_uint) -> io::Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        let arguments = [request.into(), self.pid()?, 0, address(value.as_mut_ptr())];
        // SAFETY: the caller's promise.
        unsafe { real::call(libc::SYS_ptrace, arguments).map(|_| value.assume_init()) }
    }

    /// For the requests that write nothing to our memory.
    fn ptrace(&self, request: c_uint, at: u64, data: u64) -> io::Result<()> {
        // SAFETY: at most it reads, and a bad address is an error.
        unsafe { real::call(libc::SYS_ptrace, [request.into(), self.pid()?, at, data]) }.map(drop)
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        self.kill();
    }
}

fn wait(pid: u64) -> io::Result<c_int> {
    loop {
        let mut status: c_int = 0;
        let arguments = [pid, address(&raw mut status), libc::__WALL as u64];
        // SAFETY: the call writes the status.
        match unsafe { real::call(libc::SYS_wait4, arguments) } {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result.map(|_| status),
        }
    }
}

fn reap(pid: pid_t) {
    while wait(pid as u64).is_ok_and(|status| libc::WIFSTOPPED(status)) {}
}

#[cfg(test)]
mod tests;
