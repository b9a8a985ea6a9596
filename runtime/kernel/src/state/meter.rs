//! The source of costs.

use std::{iter, mem};

use super::stopwatch::Stopwatch;
use super::tally::{Scale, Tally};
use super::tape::{Entry, Reader};
use crate::base::{Variation, nanos};
use crate::costs::ColdStart;
use crate::journal::Journal;
use crate::words::WORK;
use crate::{Config, Cpu, Rng};

const SEEDED_MIN_NANOS: u64 = 1_000;
const SEEDED_MAX_NANOS: u64 = 10_000;

/// A measured write waits for the world once it is this far ahead.
const FAR_NANOS: u64 = 50_000;
/// Loads are many, and only a spin needs them to wait.
const LOADS_BETWEEN_LOOKS: u64 = 64;
/// Of telling the kernel of an atomic, in plain instructions. A write takes three times as long.
const HOOK_INSTRUCTIONS: u64 = 60;

/// Where the work of the user's code is read. A plain tag is quicker to test than one packed into
/// the fields.
#[repr(u8)]
enum Source {
    None,
    /// With the instructions since the last reading.
    Counted(Scale, u64),
    Measured(Stopwatch),
    Replayed,
}

enum Tape {
    Off,
    Writing,
    Reading { reader: Reader, has_departed: bool },
}

pub(crate) struct Meter {
    source: Source,
    /// For what each step costs in any case.
    draws: Option<Box<Rng>>,
    tape: Tape,
    /// The user's code has run under the stopwatch since the last reading. Only readings go on
    /// the tape, so a replay survives edits that do not look at the time, such as a `println!`.
    unread: bool,
    /// What it takes to tell the kernel of an atomic.
    hook_nanos: u64,
    pub(crate) cold_start: ColdStart,
}

impl Meter {
    pub(crate) fn new(config: &mut Config, variation: &Variation, real_threads: bool) -> Meter {
        let source = match config.cpu {
            Cpu::Free | Cpu::Seeded => Source::None,
            Cpu::Counted => {
                let speed = nanos(config.costs.thousand_instructions);
                Source::Counted(Scale::new(speed, sim_image::is_optimised()), 0)
            }
            Cpu::Measured if config.replay.is_some() => Source::Replayed,
            Cpu::Measured => {
                Source::Measured(Stopwatch::new(nanos(config.costs.timer_overhead), real_threads))
            }
        };
        let draws = matches!(config.cpu, Cpu::Seeded | Cpu::Counted)
            .then(|| Box::new(Rng::from_seed(config.seed, "cpu", 0).varied_by(variation)));
        let tape = match config.replay.take() {
            Some(tape) => Tape::Reading { reader: Reader::new(tape), has_departed: false },
            None if config.record || config.cpu == Cpu::Measured => Tape::Writing,
            None => Tape::Off,
        };
        let hook_nanos = HOOK_INSTRUCTIONS * nanos(config.costs.thousand_instructions) / 1000;
        Meter {
            source,
            draws,
            tape,
            unread: false,
            hook_nanos,
            cold_start: config.costs.cold_start,
        }
    }

    #[inline(always)]
    pub(crate) fn has_tape(&self) -> bool {
        !matches!(self.tape, Tape::Off)
    }

    #[inline(always)]
    pub(crate) fn is_metered(&self) -> bool {
        !matches!(self.source, Source::None)
    }

    #[inline(always)]
    pub(crate) fn is_counted(&self) -> bool {
        matches!(self.source, Source::Counted(..))
    }

    #[inline(always)]
    pub(crate) fn scale(&self) -> Option<Scale> {
        if let Source::Counted(scale, _) = self.source { Some(scale) } else { None }
    }

    #[inline(always)]
    pub(crate) fn predicts_real_time(&self) -> bool {
        matches!(self.source, Source::Measured(_) | Source::Replayed)
    }

    #[inline(always)]
    pub(crate) fn is_unread(&self) -> bool {
        self.unread
    }

    #[inline]
    pub(crate) fn start(&mut self) {
        match &mut self.source {
            Source::None => return,
            Source::Counted(..) => _ = WORK.replace(0),
            Source::Measured(stopwatch) => stopwatch.start(),
            Source::Replayed => {}
        }
        self.unread = true;
    }

    #[inline]
    pub(crate) fn pause(&mut self) {
        match &mut self.source {
            Source::Counted(_, instructions) => *instructions += WORK.replace(0),
            Source::Measured(stopwatch) => stopwatch.pause(),
            Source::None | Source::Replayed => {}
        }
    }

    /// The run is over, and what is dropped now is neither timed nor recorded.
    pub(crate) fn switch_off(&mut self) {
        (self.source, self.draws, self.tape) = (Source::None, None, Tape::Off);
    }

    #[inline(always)]
    pub(crate) fn is_free(&self) -> bool {
        self.draws.is_none() && !self.is_metered()
    }

    /// Whether costs come from the stopwatch.
    pub(crate) fn is_live(&self) -> bool {
        matches!(self.source, Source::Measured(_))
    }

    /// Adds to the next reading.
    pub(crate) fn add(&mut self, nanos: u64) {
        self.unread = true;
        if let Source::Measured(stopwatch) = &mut self.source {
            stopwatch.total_nanos += nanos;
        }
    }

    /// What the seed adds to a step.
    #[inline(always)]
    pub(crate) fn draw(&mut self) -> u64 {
        let Some(rng) = &mut self.draws else { return 0 };
        SEEDED_MIN_NANOS + rng.below(SEEDED_MAX_NANOS - SEEDED_MIN_NANOS + 1)
    }

    /// Whether a measured thread is to wait for the world before the atomic with this `number` in
    /// its step. It is `ahead` by so much, and by what the running stopwatch has.
    pub(crate) fn is_due_to_catch_up(
        &mut self,
        number: u64,
        writes: bool,
        ahead: u64,
        journal: &mut Journal,
    ) -> bool {
        match (&mut self.source, &mut self.tape) {
            (Source::Measured(stopwatch), _) => {
                stopwatch.discount(self.hook_nanos * if writes { 3 } else { 1 });
                let looks = writes || number.is_multiple_of(LOADS_BETWEEN_LOOKS);
                let is_due = looks && ahead + stopwatch.glance() > FAR_NANOS;
                if is_due {
                    record(journal, Entry::CatchUp(number));
                }
                is_due
            }
            (_, Tape::Reading { reader, .. }) => reader.catches_up_at(number),
            _ => false,
        }
    }

    /// The work since the last reading. A replay that takes more readings in a step than the
    /// record did, as more logging does, gets the rest for nothing.
    #[inline(never)]
    pub(crate) fn take_reading(&mut self, tally: Option<&mut Tally>, journal: &mut Journal) -> u64 {
        self.unread = false;
        match (&mut self.source, &mut self.tape) {
            (Source::Counted(scale, instructions), _) => {
                let instructions = mem::take(instructions);
                tally.map_or(0, |tally| tally.add(instructions, *scale))
            }
            (Source::Measured(stopwatch), _) => {
                let work = stopwatch.take_nanos();
                record(journal, Entry::Work(work));
                work
            }
            (Source::Replayed, Tape::Reading { reader, .. }) => reader.work().unwrap_or(0),
            _ => 0,
        }
    }

    /// The work that is left of a step. In a replay that is all of its recorded readings that
    /// were not asked for, so the step is as long as it was.
    #[inline(never)]
    pub(crate) fn end_step(&mut self, tally: &mut Tally, journal: &mut Journal) -> u64 {
        let last = if self.unread { self.take_reading(Some(tally), journal) } else { 0 };
        let Tape::Reading { reader, .. } = &mut self.tape else { return last };
        iter::from_fn(|| reader.work()).fold(last, u64::saturating_add)
    }

    /// Each step leaves a few bits of the digest on the tape. Returns whether this is the first at
    /// which a replay disagrees. One that outlasts its tape takes its costs from the start again.
    #[inline]
    pub(crate) fn departs(&mut self, journal: &mut Journal) -> bool {
        let mark = Entry::end_of_step(journal.digest.0);
        match &mut self.tape {
            Tape::Off => {}
            Tape::Writing => record(journal, mark),
            Tape::Reading { reader, has_departed } => {
                let recorded = reader.next();
                if recorded.is_none() {
                    reader.rewind();
                }
                return recorded != Some(mark) && !mem::replace(has_departed, true);
            }
        }
        false
    }
}

fn record(journal: &mut Journal, entry: Entry) {
    journal.tell(|observer| observer.recorded(entry.encode(&mut [0; 10])));
}
