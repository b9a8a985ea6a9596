//! The simulated thread behind each thread of a program: it lets that run, charges for it, and
//! serves what it asks for.

use std::io;
use std::process::ExitStatus;
use std::time::Duration;

use sim_kernel::thread::{self, Options};
use sim_kernel::{Rng, clock, cpu, host};
use sim_os::clock::Clock;
use sim_os::fd::{Errno, Result};

use crate::calls::{self, Effect};
use crate::program::Phase;
use crate::traced::Traced;
use crate::tracee::{Call, Clocks, MEMORY, Stop};
use crate::{console, roster, signals};

/// What a call and the work before it cost, unless that is measured. It is charged in `free` too,
/// where a loop that polls would otherwise never see time pass.
const CALL_COST: Duration = Duration::from_micros(2);
const READING_COST: Duration = Duration::from_nanos(25);
/// How often a program reads the clock by itself before it has to stop.
const READINGS: u32 = 1024;
/// A thread gives up its core at one call in this many, by the seed.
const PREEMPTION_ODDS: u64 = 32;
const COUNTS_PER_NANO: u64 = 3;
/// Tracing costs less than this a turn.
const MOST_OVERHEAD: Duration = Duration::from_micros(50);
/// A thread that spins looks again after an eighth of the time so far, but no later than this.
const SPIN_SLICE: Duration = Duration::from_millis(4);
/// A spin of this length is taken to be endless.
const LONGEST_SPIN: Duration = Duration::from_secs(5);

/// Starts a simulated thread, on which `prepare` makes the thread of a program to run.
pub(crate) fn start(name: String, prepare: impl FnOnce() -> Option<Traced> + 'static) {
    let options = Options { name: Some(name), stack_size: None };
    thread::spawn(options, || cpu::uncharged(|| prepare().map(|traced| Runner::new(traced).run())));
}

struct Runner {
    traced: Traced,
    luck: Rng,
    /// The least that a turn has taken, which is what tracing costs.
    overhead: Duration,
    /// For how long it has spun without a call.
    spun: Duration,
    /// The frame of a signal's handler that has interrupted that, and whose calls do not count.
    handler: Option<u64>,
}

impl Runner {
    fn new(traced: Traced) -> Self {
        let luck = Rng::stream("preemption", thread::current().get());
        Self { traced, luck, overhead: MOST_OVERHEAD, spun: Duration::ZERO, handler: None }
    }

    fn run(mut self) {
        signals::deliver(&self.traced, None);
        while !self.is_dismissed() {
            self.keep_up();
            calls::follow_files(&self.traced);
            let (start, stop) = (clock::now(), self.take_turn());
            let Ok(stop) = self.traced.must(stop) else { return };
            let used = clock::now() - start;
            cpu::catch_up();
            self.traced.thread.add_cpu_time(used);
            if self.is_dismissed() {
                break;
            }
            let mut cut_short = None;
            match stop {
                // The signal came while it was on its way to the call.
                Stop::Call(call) if self.traced.thread.has_signal() => {
                    self.traced.tracee.repeat(call)
                }
                Stop::Call(call) => match self.serve(call) {
                    Ok(Some(status)) => return self.leave(status),
                    Ok(None) => {}
                    Err(errno) => cut_short = Some((call, errno)),
                },
                Stop::Fault { signal, code, address } => {
                    signals::fault(&self.traced, signal, code, address)
                }
                Stop::Counter(instruction) => {
                    let nanos = Clock::Monotonic.at(clock::now()).as_nanos() as u64;
                    self.traced
                        .tracee
                        .answer_counter(instruction, nanos.wrapping_mul(COUNTS_PER_NANO));
                }
                Stop::Spin { .. } if self.spun < LONGEST_SPIN => thread::yield_now(),
                Stop::Spin { .. } => {
                    let why =
                        format_args!("has spun for {LONGEST_SPIN:?} in a loop that nobody ends");
                    return self.traced.program.fail(why);
                }
                Stop::Overrun => {
                    return self.traced.program.fail(format_args!(
                        "ran for {:?} of real CPU time without a system call. Other threads and \
                         signals wait for one, unless it is in a loop that changes nothing. If it \
                         only computes, allow more with SIM_WATCHDOG",
                        sim_kernel::watchdog(),
                    ));
                }
            }
            if self.luck.below(PREEMPTION_ODDS) == 0 {
                thread::yield_now();
            }
            let place = self.traced.tracee.registers().rip;
            signals::deliver(&self.traced, cut_short);
            let now = self.traced.tracee.registers();
            self.handler =
                self.handler.or((!self.spun.is_zero() && now.rip != place).then_some(now.rsp));
        }
        self.leave(ExitStatus::default());
    }

    fn is_dismissed(&self) -> bool {
        self.traced.program.dismisses(self.traced.thread.tid)
    }

    /// On a host with several cores, another thread may have read a later time already.
    fn keep_up(&self) {
        let behind = self
            .traced
            .program
            .machine
            .shown
            .get()
            .since_start()
            .checked_sub(clock::now().since_start());
        if let Some(behind) = behind.filter(|behind| !behind.is_zero()) {
            let work = behind.mul_f64(host::speed(host::current())) + READING_COST;
            cpu::charge_program(work, || work);
        }
    }

    /// Lets the tracee run until it stops, and charges for that.
    fn take_turn(&mut self) -> io::Result<Stop> {
        let (tracee, shown) = (&self.traced.tracee, &self.traced.program.machine.shown);
        let (stub, start) = (&tracee.tracer().stub, clock::now());
        let step = READING_COST.div_f64(host::speed(host::current())).max(Duration::from_nanos(1));
        // Measured work shows on the clock only after a stop.
        let readings = if cpu::mode() == sim_kernel::Cpu::Measured { 0 } else { READINGS };
        let (monotonic, wall) = (Clock::Monotonic.at(start), Clock::Wall.at(start));
        // Rounded down, so that no reading is ahead of a clock that drifts.
        let drifted = (Clock::Monotonic.at(start + step * READINGS) - monotonic) / READINGS;
        stub.set_clocks(Clocks { monotonic, wall, step: drifted, readings });
        tracee.limit(MEMORY.map(|resource| self.traced.program.process.soft_limit(resource)))?;
        let stop = sim_kernel::unwatched(|| tracee.resume(sim_kernel::watchdog()))?;
        let readings = readings - stub.readings_left();
        if readings > 0 {
            shown.set(start + step * readings);
        }
        let mut work = CALL_COST + READING_COST * readings;
        match stop {
            Stop::Spin { .. } => {
                work += SPIN_SLICE.min(self.spun / 8);
                (self.spun, self.handler) = (self.spun + work, None);
            }
            Stop::Call(Call { number: libc::SYS_rt_sigreturn, .. }) => self.handler = None,
            _ if self.handler.is_some_and(|frame| tracee.registers().rsp <= frame) => {}
            _ => (self.spun, self.handler) = (Duration::ZERO, None),
        }
        cpu::charge_program(work, || {
            let used = tracee.take_cpu_time().unwrap_or_default();
            self.overhead = self.overhead.min(used);
            match stop {
                Stop::Spin { share_before } => used.mul_f64(share_before) + work,
                _ => used - self.overhead + CALL_COST / 4,
            }
        });
        Ok(stop)
    }

    /// Gives the thread's status if it leaves, and fails if a signal has cut the call short.
    fn serve(&mut self, call: Call) -> Result<Option<ExitStatus>> {
        let result = match calls::serve(&mut self.traced, call) {
            Ok(Effect::Returns(value)) => Ok(value),
            Ok(Effect::Starts { child, waits }) => Ok(self.start_child(child, waits)),
            Ok(Effect::Jumps) => {
                self.log(call, None);
                return Ok(None);
            }
            Ok(Effect::Leaves(status)) => {
                self.log(call, None);
                return Ok(Some(status));
            }
            Err(errno) => Err(errno),
        };
        self.log(call, Some(result));
        if self.traced.program.machine.console.shows_panic.take() {
            self.traced.program.blame("panicked");
        }
        self.traced.tracee.answer(result.map_err(|errno| errno.0));
        sim_kernel::fold(self.traced.tracee.registers().rax ^ (call.number as u64) << 48);
        match result {
            Err(errno @ (Errno::RESTART | Errno(libc::EINTR))) => Err(errno),
            _ => Ok(None),
        }
    }

    fn start_child(&self, child: Traced, waits: bool) -> u64 {
        let (program, tid) = (child.program.clone(), child.thread.tid);
        let borrowed = program.space().id;
        start(program.loaded.borrow().name(), move || {
            child.thread.attach();
            Some(child)
        });
        if waits {
            program.wait_until("a child of `vfork`", || program.space().id != borrowed);
        }
        tid as u64
    }

    fn log(&self, Call { number, arguments }: Call, result: Option<Result<u64>>) {
        if self.traced.program.machine.logs_calls.get() {
            let (time, host, tid) =
                (clock::now(), host::name(host::current()), self.traced.thread.tid);
            let line = sim_kernel::outside(|| {
                let result = match result {
                    Some(Ok(value)) => format!(" = {value:#x}"),
                    Some(Err(errno)) => format!(": {errno}"),
                    None => String::new(),
                };
                format!("{time} {host} {tid} {}{arguments:x?}{result}\n", calls::name(number))
            });
            console::print(libc::STDERR_FILENO, line.as_bytes());
        }
    }

    fn leave(mut self, own: ExitStatus) {
        self.traced.let_go();
        let Traced { program, thread, tracee, .. } = self.traced;
        tracee.kill();
        thread.leave();
        program.members.borrow_mut().remove(&thread.tid);
        program.changed();
        if program.members.borrow().is_empty() {
            roster::remove(&program);
            program.exit(if let Phase::Exiting(status) = program.phase() { status } else { own });
        }
    }
}
