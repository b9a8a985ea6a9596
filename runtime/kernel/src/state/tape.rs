//! The record of a run's steps, and of its costs if they are measured.
//!
//! A tape is a sequence of LEB128 numbers. An even one is twice a reading of the stopwatch in
//! nanoseconds. An odd one is one more than twice a mark. A mark of 13 bits ends a step, and is the
//! digest's lowest. A larger one says, by how much larger, before which of its atomics a step caught up.

use std::borrow::Cow;

const CHECKS: u64 = 1 << 13;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Work(u64),
    CatchUp(u64),
    EndOfStep(u64),
}

impl Entry {
    #[inline(always)]
    pub(super) fn end_of_step(digest: u64) -> Entry {
        Entry::EndOfStep(digest % CHECKS)
    }

    #[inline]
    pub(super) fn encode(self, buffer: &mut [u8; 10]) -> &[u8] {
        let mut number = match self {
            Entry::Work(nanos) => nanos << 1,
            Entry::CatchUp(atomic) => (CHECKS + atomic) << 1 | 1,
            Entry::EndOfStep(check) => check << 1 | 1,
        };
        let mut last = 0;
        while number >= 0x80 {
            buffer[last] = number as u8 | 0x80;
            number >>= 7;
            last += 1;
        }
        buffer[last] = number as u8;
        &buffer[..=last]
    }
}

pub(super) struct Reader {
    tape: Cow<'static, [u8]>,
    position: usize,
}

impl Reader {
    pub(super) fn new(tape: Cow<'static, [u8]>) -> Reader {
        Reader { tape, position: 0 }
    }

    pub(super) fn rewind(&mut self) {
        self.position = 0;
    }

    /// The next reading of this step.
    pub(super) fn work(&mut self) -> Option<u64> {
        while self.catches_up_at(u64::MAX) {}
        self.next_if(|entry| if let Entry::Work(work) = entry { Some(work) } else { None })
    }

    /// Whether the next entry says to catch up, by the atomic with this number.
    pub(super) fn catches_up_at(&mut self, number: u64) -> bool {
        self.next_if(|entry| matches!(entry, Entry::CatchUp(at) if at <= number).then_some(()))
            .is_some()
    }

    fn next_if<T>(&mut self, take: impl FnOnce(Entry) -> Option<T>) -> Option<T> {
        let before = self.position;
        self.next().and_then(take).or_else(|| {
            self.position = before;
            None
        })
    }

    /// `None` at the end of the tape, or if a number is malformed.
    pub(super) fn next(&mut self) -> Option<Entry> {
        let mut number = 0;
        for shift in (0..u64::BITS).step_by(7) {
            let byte = *self.tape.get(self.position)?;
            self.position += 1;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(match (number & 1, number >> 1) {
                    (0, nanos) => Entry::Work(nanos),
                    (_, check @ ..CHECKS) => Entry::EndOfStep(check),
                    (_, mark) => Entry::CatchUp(mark - CHECKS),
                });
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rng;

    #[test]
    fn entries_read_back() {
        let mut rng = Rng::from_seed(0, "test", 0);
        let entries: Vec<_> = (1..64)
            .flat_map(|shift| {
                [
                    Entry::Work(rng.next_u64() >> shift),
                    Entry::CatchUp(shift),
                    Entry::end_of_step(shift),
                ]
            })
            .collect();
        let tape = entries.iter().flat_map(|entry| entry.encode(&mut [0; 10]).to_vec()).collect();
        let mut reader = Reader::new(tape);
        assert_eq!(std::iter::from_fn(|| reader.next()).collect::<Vec<_>>(), entries);
    }

    #[test]
    fn any_bytes_are_read_to_an_end() {
        let mut rng = Rng::from_seed(0, "test", 1);
        for length in 0..2_000 {
            let mut tape = vec![0; length % 40];
            rng.fill(&mut tape);
            tape.iter_mut().take(length % 13).for_each(|byte| *byte |= 0x80);
            let mut reader = Reader::new(tape.into());
            assert!(std::iter::from_fn(|| reader.next()).count() <= length % 40);
        }
    }
}
