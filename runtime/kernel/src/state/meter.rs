//! The source of costs.

use super::stopwatch::Stopwatch;
use super::tape::{Entry, Reader};
use crate::base::nanos;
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
    Replayed(Reader),
}

pub(crate) struct Meter {
    source: Source,
    /// The user's code has run under the stopwatch since the last reading. Only readings go on
    /// the tape, so a replay survives edits that do not look at the time, such as a `println!`.
    unread: bool,
    pub(crate) cold_start: ColdStart,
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
        self.source = Source::Free;
    }

    #[inline]
    pub(crate) fn is_free(&self) -> bool {
        matches!(self.source, Source::Free)
    }

    /// What a step costs, if the seed says that.
    #[inline(always)]
    pub(crate) fn draw(&mut self) -> Option<u64> {
        let Source::Seeded(rng) = &mut self.source else { return None };
        Some(SEEDED_MIN_NANOS + rng.below(SEEDED_MAX_NANOS - SEEDED_MIN_NANOS + 1))
    }

    /// The work since the last reading, or `None` if a replay has departed from its tape.
    pub(crate) fn take_reading(&mut self, journal: &mut Journal) -> Option<u64> {
        self.unread = false;
        match &mut self.source {
            Source::Free | Source::Seeded(_) => Some(0),
            Source::Measured(stopwatch) => {
                let work = stopwatch.take_nanos();
                record(journal, Entry::Work(work));
                Some(work)
            }
            Source::Replayed(tape) => match tape.next()? {
                Entry::Work(work) => Some(work),
                Entry::EndOfStep(_) => None,
            },
        }
    }

    /// Each step leaves a few bits of the digest on the tape. Returns whether a replay agrees.
    #[inline]
    pub(crate) fn check_tape(&mut self, journal: &mut Journal) -> bool {
        let mark = Entry::end_of_step(journal.digest.0);
        match &mut self.source {
            Source::Free | Source::Seeded(_) => {}
            Source::Measured(_) => record(journal, mark),
            Source::Replayed(tape) => return tape.next() == Some(mark),
        }
        true
    }
}

fn record(journal: &mut Journal, entry: Entry) {
    journal.tell(|observer| observer.recorded(entry.encode(&mut [0; 10])));
}
