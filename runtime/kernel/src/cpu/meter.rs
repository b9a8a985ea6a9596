//! The source of costs, and how they reach the local clock.

use super::ColdStart;
use super::stopwatch::Stopwatch;
use super::tape::{Entry, Reader};
use crate::thread::ThreadKey;
use crate::time::nanos;
use crate::world::World;
use crate::{Cause, Config, Cpu, Rng, Step, Time, outside};

const SEEDED_MIN_NANOS: u64 = 1_000;
const SEEDED_MAX_NANOS: u64 = 10_000;

// A plain tag is quicker to test than one packed into the fields.
#[repr(u8)]
enum Source {
    Free,
    Seeded(Box<Rng>),
    Measured(Stopwatch),
    Replayed(Reader),
}

pub(crate) struct Meter {
    source: Source,
    /// The user's code has run under the stopwatch since the last reading. Only readings go on
    /// the tape, so a replay survives edits that do not look at the time, such as a `println!`.
    unread: bool,
    pub(super) cold_start: ColdStart,
}

impl Meter {
    pub(crate) fn new(config: &mut Config, real_threads: bool) -> Meter {
        let source = match (config.cpu, config.replay.take()) {
            (Cpu::Free, _) => Source::Free,
            (Cpu::Seeded, _) => Source::Seeded(Box::new(Rng::from_seed(config.seed, "cpu", 0))),
            (Cpu::Measured, Some(tape)) => Source::Replayed(Reader::new(tape)),
            (Cpu::Measured, None) => {
                Source::Measured(Stopwatch::new(nanos(config.costs.timer_overhead), real_threads))
            }
        };
        Meter { source, unread: false, cold_start: config.costs.cold_start }
    }

    #[inline]
    pub(crate) fn predicts_real_time(&self) -> bool {
        matches!(self.source, Source::Measured(_) | Source::Replayed(_))
    }

    #[inline]
    pub(crate) fn is_unread(&self) -> bool {
        self.unread
    }

    #[inline]
    pub(super) fn start(&mut self) {
        self.unread = true;
        if let Source::Measured(stopwatch) = &mut self.source {
            stopwatch.start();
        }
    }

    #[inline]
    pub(super) fn pause(&mut self) {
        if let Source::Measured(stopwatch) = &mut self.source {
            stopwatch.pause();
        }
    }

    /// The run is over, and what is dropped now is neither timed nor recorded.
    pub(crate) fn switch_off(&mut self) {
        self.source = Source::Free;
    }
}

impl World {
    /// Brings the local clock up to date with what has been measured, and returns it. The
    /// stopwatch must be paused.
    #[inline]
    pub(crate) fn read_meter(&mut self) -> Time {
        if self.meter.unread {
            self.charge_reading();
        }
        self.local
    }

    #[inline(never)]
    fn charge_reading(&mut self) {
        let work = self.take_reading();
        self.charge_running(work);
    }

    #[inline(never)]
    fn take_reading(&mut self) -> u64 {
        self.meter.unread = false;
        match &mut self.meter.source {
            Source::Free | Source::Seeded(_) => 0,
            Source::Measured(stopwatch) => {
                let work = stopwatch.take_nanos();
                self.record(Entry::Work(work));
                work
            }
            Source::Replayed(tape) => match tape.next() {
                Some(Entry::Work(work)) => work,
                _ => {
                    self.depart(self.steps + 1);
                    0
                }
            },
        }
    }

    /// Charges a cost that is not measured. Returns whether it counted.
    #[inline]
    pub(crate) fn charge_modelled(&mut self, work: u64) -> bool {
        let Some(thread) = self.running.map(|key| &self.threads[key]) else { return false };
        let counts = !matches!(self.meter.source, Source::Free) && !thread.untimed;
        if counts {
            self.local = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        }
        counts
    }

    #[inline]
    pub(super) fn charge_running(&mut self, work: u64) {
        if let Some(thread) = self.running.map(|key| &self.threads[key]) {
            self.local = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        }
    }

    /// A poll, or a thread's stretch, has stopped: charge it and write it down.
    #[inline(always)]
    pub(crate) fn end_step(&mut self, key: ThreadKey) {
        let work = match &mut self.meter.source {
            Source::Seeded(rng) => {
                SEEDED_MIN_NANOS + rng.below(SEEDED_MAX_NANOS - SEEDED_MIN_NANOS + 1)
            }
            _ if self.meter.unread => self.take_reading(),
            _ => 0,
        };
        let thread = &mut self.threads[key];
        let end = self.local.plus_nanos(self.hosts[thread.host].time_for(work));
        let start = std::mem::replace(&mut thread.step_start, end);
        (self.local, self.steps) = (end, self.steps + 1);

        let task = thread.task.and_then(|task| self.tasks.get(task));
        self.digest.fold(end.as_nanos());
        self.digest.fold(u64::from(thread.host.0) << 40 ^ task.map_or(0, |task| task.id.get()));
        if let Some(task) = task {
            self.sites.add_poll(task.site, end.nanos_since(start));
        }
        if self.observer.is_some() || self.meter.predicts_real_time() {
            self.report_step(key, start);
        }
    }

    #[inline(never)]
    fn report_step(&mut self, key: ThreadKey, start: Time) {
        if let Some(observer) = &mut self.observer {
            let thread = &self.threads[key];
            let task = thread.task.and_then(|task| self.tasks.get(task));
            let step = Step {
                number: self.steps,
                start,
                end: self.local,
                host: thread.host,
                host_name: &self.hosts[thread.host].name,
                task: task.map(|task| (task.id, self.sites.location(task.site))),
                digest: self.digest.0,
            };
            outside(|| observer.stepped(&step));
        }
        self.check_tape();
    }

    /// Each step leaves a few bits of the digest on the tape, for a replay to compare.
    #[inline]
    fn check_tape(&mut self) {
        let mark = Entry::end_of_step(self.digest.0);
        match &mut self.meter.source {
            Source::Free | Source::Seeded(_) => {}
            Source::Measured(_) => self.record(mark),
            Source::Replayed(tape) => {
                if tape.next() != Some(mark) {
                    self.depart(self.steps);
                }
            }
        }
    }

    #[inline(never)]
    fn record(&mut self, entry: Entry) {
        if let Some(observer) = &mut self.observer {
            let mut buffer = [0; 10];
            outside(|| observer.recorded(entry.encode(&mut buffer)));
        }
    }

    #[cold]
    fn depart(&mut self, step: u64) {
        self.meter.switch_off();
        self.verdict.fail(Cause::Departed { step });
    }
}
