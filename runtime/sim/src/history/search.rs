//! The search for an order of some calls in which the model gives their answers.
//!
//! It places one call after another. Calls of unknown outcome would each double the search, so
//! those that use fewer of them go first, and one that gets to the same place with more is dropped.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::ops::ControlFlow;

use super::Model;

/// A call. Its beginning and its end are places in the order of all such events.
pub(super) struct Span<'a, M: Model> {
    pub(super) op: &'a M::Op,
    pub(super) began: usize,
    /// With the end. Without one, the call may take effect at any time after it began, or never.
    pub(super) answer: Option<(&'a M::Answer, usize)>,
}

/// The search has used up its effort.
#[derive(Debug, PartialEq)]
pub(super) struct Undecided;

/// How far an order has got, among the answered calls by their ends.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place<M> {
    /// The first that is not placed.
    next: usize,
    /// The later ones that are, sorted.
    ahead: Vec<usize>,
    state: M,
}

/// A state, and the calls of unknown outcome that led to it, by their sorted beginnings.
pub(super) type Outcome<M> = (M, Vec<usize>);

/// When calls of unknown outcome are tried.
#[derive(Clone, Copy)]
enum Unknowns {
    /// Once every order with fewer has failed. That drops the most orders.
    Last,
    /// Where the order in hand gets stuck. That is quick if there is any order to be found.
    WhenStuck,
}

enum Step<M> {
    Visit(Place<M>, Vec<usize>),
    /// Go on from there with each call of unknown outcome.
    Guess(Place<M>, Vec<usize>),
}

/// Whether an order is found within `effort`. If not, there may still be one.
pub(super) fn is_plainly_possible<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    effort: &mut u64,
) -> bool {
    search(starts, calls, Unknowns::WhenStuck, effort, &mut |_| ControlFlow::Break(())) == Ok(None)
}

/// The end of the earliest call that no order from any of `starts` gets past, if there is one.
pub(super) fn first_impossible<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    effort: &mut u64,
) -> Result<Option<usize>, Undecided> {
    search(starts, calls, Unknowns::Last, effort, &mut |_| ControlFlow::Break(()))
}

/// All that can come of `calls`.
pub(super) fn outcomes<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    effort: &mut u64,
) -> Result<Vec<Outcome<M>>, Undecided> {
    let mut all = Vec::new();
    search(starts, calls, Unknowns::Last, effort, &mut |outcome| {
        all.push(outcome);
        ControlFlow::Continue(())
    })?;
    Ok(all)
}

/// Each unit of `effort` is one call tried on the model, or one order compared with another.
fn search<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    unknowns: Unknowns,
    effort: &mut u64,
    found: &mut dyn FnMut(Outcome<M>) -> ControlFlow<()>,
) -> Result<Option<usize>, Undecided> {
    let unknown: Vec<_> = calls.iter().filter(|call| call.answer.is_none()).collect();
    let mut answered: Vec<_> = calls.iter().filter_map(|it| Some((it, it.answer?))).collect();
    answered.sort_by_key(|(_, (_, ended))| *ended);
    let ends: Vec<_> = answered.iter().map(|(_, (_, ended))| *ended).collect();
    // For each, those that have begun before it ends and have not ended earlier.
    let mut open = vec![Vec::new(); answered.len()];
    for (index, (call, _)) in answered.iter().enumerate().rev() {
        let first = ends.partition_point(|&ended| ended < call.began);
        spend(effort, index - first)?;
        open[first..=index].iter_mut().for_each(|list| list.push(index));
    }

    let start =
        |(state, used): Outcome<M>| Step::Visit(Place { next: 0, ahead: Vec::new(), state }, used);
    let mut waiting: VecDeque<_> = starts.iter().cloned().map(start).collect();
    let mut seen = HashMap::<_, Vec<Vec<usize>>, BuildHasherDefault<DefaultHasher>>::default();
    let mut furthest = 0;
    while let Some(step) = waiting.pop_front() {
        let (place, used) = match step {
            Step::Visit(place, used) => (place, used),
            Step::Guess(place, used) => {
                spend(effort, unknown.len())?;
                // The latest is the likeliest, and comes out first.
                for call in unknown.iter().filter(|call| call.began < ends[place.next]) {
                    let Err(slot) = used.binary_search(&call.began) else { continue };
                    let mut next = place.clone();
                    next.state.apply(call.op);
                    let used = [&used[..slot], &[call.began], &used[slot..]].concat();
                    if !seen.get(&next).is_some_and(|earlier| needs_fewer(earlier, &used)) {
                        waiting.push_front(Step::Visit(next, used));
                    }
                }
                continue;
            }
        };
        let earlier = seen.entry(place.clone()).or_default();
        spend(effort, earlier.len())?;
        if needs_fewer(earlier, &used) {
            continue;
        }
        earlier.push(used.clone());
        let Some(&deadline) = ends.get(place.next) else {
            if found((place.state, used)).is_break() {
                return Ok(None);
            }
            continue;
        };
        furthest = furthest.max(deadline);
        spend(effort, open[place.next].len())?;
        if !unknown.is_empty() {
            let guess = Step::Guess(place.clone(), used.clone());
            match unknowns {
                Unknowns::Last => waiting.push_back(guess),
                Unknowns::WhenStuck => waiting.push_front(guess),
            }
        }
        for &index in open[place.next].iter().filter(|index| !place.ahead.contains(index)) {
            let ((call, (answer, _)), mut state) = (answered[index], place.state.clone());
            if state.apply(call.op) == *answer {
                waiting.push_front(Step::Visit(place.after(index, state), used.clone()));
            }
        }
    }
    Ok(Some(furthest))
}

/// Whether one of the `earlier` orders has used no call that this one has not.
fn needs_fewer(earlier: &[Vec<usize>], used: &[usize]) -> bool {
    earlier.iter().any(|it| it.iter().all(|index| used.binary_search(index).is_ok()))
}

fn spend(effort: &mut u64, amount: usize) -> Result<(), Undecided> {
    *effort = effort.checked_sub(amount as u64).ok_or(Undecided)?;
    Ok(())
}

impl<M> Place<M> {
    fn after(&self, placed: usize, state: M) -> Self {
        let (mut next, mut ahead) = (self.next, self.ahead.clone());
        ahead.insert(ahead.partition_point(|&index| index < placed), placed);
        while ahead.first() == Some(&next) {
            next = ahead.remove(0) + 1;
        }
        Self { next, ahead, state }
    }
}
