//! The source of costs.

use std::{iter, mem};

use super::stopwatch::Stopwatch;
use super::tape::{Entry, Reader};
use crate::base::{Variation, nanos};
use crate::costs::ColdStart;
use crate::journal::Journal;
use crate::{Config, Cpu, Rng};

const SEEDED_MIN_NANOS: u64 = 1_000;
const SEEDED_MAX_NANOS: u64 = 10_000;

// A plain tag is quicker to test than one packed into the fields.
#[repr(u8)]
enum Source {
    Free,
    Seeded(Box<Rng>),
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
    tape: Tape,
    /// The user's code has run under the stopwatch since the last reading. Only readings go on
    /// the tape, so a replay survives edits that do not look at the time, such as a `println!`.
    unread: bool,
    pub(crate) cold_start: ColdStart,
}

impl Meter {
    pub(crate) fn new(config: &mut Config, variation: &Variation, real_threads: bool) -> Meter {
        let source = match config.cpu {
            Cpu::Free => Source::Free,
            Cpu::Seeded => {
                Source::Seeded(Box::new(Rng::from_seed(config.seed, "cpu", 0).varied_by(variation)))
            }
            Cpu::Measured if config.replay.is_some() => Source::Replayed,
            Cpu::Measured => {
                Source::Measured(Stopwatch::new(nanos(config.costs.timer_overhead), real_threads))
            }
        };
        let tape = match config.replay.take() {
            Some(tape) => Tape::Reading { reader: Reader::new(tape), has_departed: false },
            None if config.record || config.cpu == Cpu::Measured => Tape::Writing,
            None => Tape::Off,
        };
        Meter { source, tape, unread: false, cold_start: config.costs.cold_start }
    }

    #[inline]
    pub(crate) fn has_tape(&self) -> bool {
        !matches!(self.tape, Tape::Off)
    }

    #[inline]
    pub(crate) fn predicts_real_time(&self) -> bool {
        matches!(self.source, Source::Measured(_) | Source::Replayed)
    }

    #[inline]
    pub(crate) fn is_unread(&self) -> bool {
        self.unread
    }

    #[inline]
    pub(crate) fn start(&mut self) {
        self.unread = true;
        if let Source::Measured(stopwatch) = &mut self.source {
            stopwatch.start();
        }
    }

    #[inline]
    pub(crate) fn pause(&mut self) {
        if let Source::Measured(stopwatch) = &mut self.source {
            stopwatch.pause();
        }
    }

    /// The run is over, and what is dropped now is neither timed nor recorded.
    pub(crate) fn switch_off(&mut self) {
        (self.source, self.tape) = (Source::Free, Tape::Off);
    }

    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        matches!(self.source, Source::Free)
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

    /// What a step costs, if the seed says that.
    #[inline(always)]
    pub(crate) fn draw(&mut self) -> Option<u64> {
        let Source::Seeded(rng) = &mut self.source else { return None };
        Some(SEEDED_MIN_NANOS + rng.below(SEEDED_MAX_NANOS - SEEDED_MIN_NANOS + 1))
    }

    /// The work since the last reading. A replay that takes more readings in a step than the
    /// record did, as more logging does, gets the rest for nothing.
    #[inline(never)]
    pub(crate) fn take_reading(&mut self, journal: &mut Journal) -> u64 {
        self.unread = false;
        match (&mut self.source, &mut self.tape) {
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
    pub(crate) fn end_step(&mut self, journal: &mut Journal) -> u64 {
        let last = if self.unread { self.take_reading(journal) } else { 0 };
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
