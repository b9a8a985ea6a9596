//! A few calls that make a history impossible.
//!
//! Leaving a call out would prove nothing: without its write, any read is wrong. So a call is
//! *excused* instead, by forgetting its answer. That only allows more orders, and those whose
//! answers must be kept for there to be none are to blame.

use super::Model;
use super::search::{Span, Undecided, first_impossible, is_plainly_possible, outcomes};

/// A few seconds of an unoptimised build, and more for a long history. It is no time, so that a
/// verdict is the same on every machine.
const EFFORT: u64 = 5_000_000;
const EFFORT_PER_CALL: u64 = 100;
/// For one attempt to excuse some calls, and for all of them.
const TRIAL_EFFORT: u64 = 300_000;
const TOTAL_TRIAL_EFFORT: u64 = 3_000_000;

/// Only the calls that ended last are looked at, since each excuse makes the search longer.
const MAX_SUSPECTS: usize = 100;

#[derive(Debug, PartialEq)]
pub(super) struct Blame {
    /// Their places among the calls.
    pub(super) calls: Vec<usize>,
    /// How many earlier calls are taken as they are.
    pub(super) given: usize,
}

pub(super) fn find<M: Model>(initial: &M, calls: &[Span<M>]) -> Result<Option<Blame>, Undecided> {
    let start = [(initial.clone(), vec![])];
    if is_plainly_possible(&start, calls, &mut (EFFORT_PER_CALL * calls.len() as u64)) {
        return Ok(None);
    }
    // Even where there is no choice, each call of unknown outcome is tried before each of the others.
    let unknown = calls.iter().filter(|call| call.answer.is_none()).count();
    let effort = EFFORT + (EFFORT_PER_CALL + unknown as u64) * (calls.len() - unknown) as u64;
    let Some(end) = first_impossible(&start, calls, &mut { effort })? else { return Ok(None) };
    let ended = |index: usize| calls[index].answer.map(|(_, at)| at).filter(|&at| at <= end);
    let mut given: Vec<_> = (0..calls.len()).filter(|&index| ended(index).is_some()).collect();
    given.sort_by_key(|&index| ended(index));
    let mut suspects = given.split_off(given.len().saturating_sub(MAX_SUSPECTS));
    given.sort_unstable_by(Ord::cmp);

    // The trials need not go through the same past each time.
    let quiet =
        last_quiet_event(calls, suspects.iter().map(|&it| calls[it].began).min().unwrap_or(0));
    let past = calls.iter().filter(|call| call.began < quiet).map(|call| Span { ..*call });
    let starts = outcomes(&start, &past.collect::<Vec<_>>(), &mut { effort })?;
    let is_open =
        |call: &Span<M>| call.began < end && (call.began >= quiet || call.answer.is_none());

    let mut left = TOTAL_TRIAL_EFFORT;
    let mut is_impossible = |kept: &[usize]| {
        let begun = calls.iter().enumerate().filter(|(_, call)| is_open(call));
        let is_kept = |index| kept.contains(&index) || given.binary_search(&index).is_ok();
        let spans = begun
            .map(|(index, call)| Span { answer: call.answer.filter(|_| is_kept(index)), ..*call });
        let allowed = left.min(TRIAL_EFFORT);
        let mut effort = allowed;
        let found = first_impossible(&starts, &spans.collect::<Vec<_>>(), &mut effort);
        left -= allowed - effort;
        matches!(found, Ok(Some(_)))
    };
    let mut length = suspects.len();
    while length > 1 {
        length = length.div_ceil(2);
        let mut start = 0;
        while start < suspects.len() {
            let rest = &suspects[suspects.len().min(start + length)..];
            match [&suspects[..start], rest].concat() {
                fewer if is_impossible(&fewer) => suspects = fewer,
                _ => start += length,
            }
        }
    }
    suspects.sort_unstable_by(Ord::cmp);
    Ok(Some(Blame { calls: suspects, given: given.len() }))
}

/// The latest event up to `limit` before which every answered call that has begun has ended.
fn last_quiet_event<M: Model>(calls: &[Span<M>], limit: usize) -> usize {
    let mut spans: Vec<_> = calls.iter().filter_map(|it| Some((it.began, it.answer?.1))).collect();
    spans.sort_unstable_by(Ord::cmp);
    let step_back =
        |quiet, &(began, ended)| if began < quiet && ended > quiet { began } else { quiet };
    spans.iter().rev().fold(limit, step_back)
}

#[cfg(test)]
mod tests {
    use sim_kernel::Rng;

    use super::*;

    /// Each op is a value to write, or none. The answer is the value afterwards.
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Register(u64);

    impl Model for Register {
        type Op = Option<u64>;
        type Answer = u64;

        fn apply(&mut self, op: &Option<u64>) -> u64 {
            self.0 = op.unwrap_or(self.0);
            self.0
        }
    }

    /// The op, the beginning, and perhaps the answer and the end.
    type Call = (Option<u64>, usize, Option<(u64, usize)>);

    fn spans(calls: &[Call]) -> Vec<Span<'_, Register>> {
        let spans = calls.iter().map(|(op, began, answer)| Span {
            op,
            began: *began,
            answer: answer.as_ref().map(|(answer, ended)| (answer, *ended)),
        });
        spans.collect()
    }

    fn blame(calls: &[Call]) -> Option<Vec<usize>> {
        find(&Register(0), &spans(calls)).unwrap().map(|blame| blame.calls)
    }

    /// Tries every order.
    fn is_possible(value: u64, calls: &[Call]) -> bool {
        let deadline = calls.iter().filter_map(|call| Some(call.2?.1)).min();
        let goes_first = |index: usize| {
            let (op, began, answer) = calls[index];
            let value = op.unwrap_or(value);
            Some(began) < deadline
                && answer.is_none_or(|(answer, _)| answer == value)
                && is_possible(value, &[&calls[..index], &calls[index + 1..]].concat())
        };
        deadline.is_none() || (0..calls.len()).any(goes_first)
    }

    #[test]
    fn it_agrees_with_trying_every_order_and_blames_no_call_in_vain() {
        let (mut rng, mut impossible) = (Rng::from_seed(0, "test", 0), 0);
        for _ in 0..2_000 {
            let mut events: Vec<usize> = (0..14).collect();
            let mut call = |_| {
                let [a, b] = [(); 2].map(|()| events.remove(rng.pick(events.len().min(5))));
                let op = rng.chance(0.5).then(|| rng.below(3));
                let answer = (op.unwrap_or_else(|| rng.below(3)), a.max(b));
                (op, a.min(b), rng.chance(0.8).then_some(answer))
            };
            let calls: Vec<Call> = (0..7).map(&mut call).collect();
            let blamed = blame(&calls);
            assert_eq!(blamed.is_none(), is_possible(0, &calls), "{calls:?}");
            let Some(blamed) = blamed else { continue };
            let is_possible_without = |spared: Option<usize>| {
                let mut calls = calls.clone();
                let excused = (0..7).filter(|it| !blamed.contains(it) || Some(*it) == spared);
                excused.for_each(|index| calls[index].2 = None);
                is_possible(0, &calls)
            };
            assert!(!is_possible_without(None), "{calls:?}");
            assert!(blamed.iter().all(|&index| is_possible_without(Some(index))), "{calls:?}");
            impossible += 1;
        }
        assert!((400..1_600).contains(&impossible), "{impossible}");
    }

    #[test]
    fn a_stale_read_is_found_among_thousands_of_calls_and_dozens_of_timeouts() {
        let round = |n: u64| {
            let at = 10 * n as usize;
            let write = (Some(n), at, (n % 50 != 7).then_some((n, at + 3)));
            [write, (None, at + 1, Some((n, at + 4)))]
        };
        let mut calls: Vec<Call> = (1..=1_500).flat_map(round).collect();
        assert_eq!(blame(&calls), None);
        calls.push((None, 20_000, Some((1_499, 20_001))));
        assert_eq!(blame(&calls).unwrap().len(), 3);
    }

    #[test]
    fn a_possible_history_costs_in_proportion_to_its_calls() {
        // One write in fifty times out, and half of those take effect.
        let round = |n: u64| {
            let (at, read) = (10 * n as usize, if n % 100 == 7 { n - 1 } else { n });
            let write = (Some(n), at, (n % 50 != 7).then_some((n, at + 3)));
            [write, (None, at + 4, Some((read, at + 5)))]
        };
        let calls: Vec<Call> = (1..=10_000).flat_map(round).collect();
        let mut effort = 5 * calls.len() as u64;
        assert!(is_plainly_possible(&[(Register(0), vec![])], &spans(&calls), &mut effort));
    }
}
