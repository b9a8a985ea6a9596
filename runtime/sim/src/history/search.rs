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

/// The end of the earliest call that no order from any of `starts` gets past, if there is one.
pub(super) fn first_impossible<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    effort: &mut u64,
) -> Result<Option<usize>, Undecided> {
    search(starts, calls, effort, &mut |_| ControlFlow::Break(()))
}

/// All that can come of `calls`.
pub(super) fn outcomes<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
    effort: &mut u64,
) -> Result<Vec<Outcome<M>>, Undecided> {
    let mut all = Vec::new();
    search(starts, calls, effort, &mut |outcome| {
        all.push(outcome);
        ControlFlow::Continue(())
    })?;
    Ok(all)
}

/// Each unit of `effort` is one call tried on the model, or one order compared with another.
fn search<M: Model>(
    starts: &[Outcome<M>],
    calls: &[Span<M>],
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

    let start = |(state, used): Outcome<M>| (Place { next: 0, ahead: Vec::new(), state }, used);
    let mut waiting: VecDeque<_> = starts.iter().cloned().map(start).collect();
    let mut seen = HashMap::<_, Vec<Vec<usize>>, BuildHasherDefault<DefaultHasher>>::default();
    let mut furthest = 0;
    while let Some((place, used)) = waiting.pop_front() {
        let earlier = seen.entry(place.clone()).or_default();
        spend(effort, earlier.len())?;
        if earlier.iter().any(|it| it.iter().all(|index| used.binary_search(index).is_ok())) {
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
        spend(effort, open[place.next].len() + unknown.len())?;
        for &index in open[place.next].iter().filter(|index| !place.ahead.contains(index)) {
            let ((call, (answer, _)), mut state) = (answered[index], place.state.clone());
            if state.apply(call.op) == *answer {
                waiting.push_front((place.after(index, state), used.clone()));
            }
        }
        for call in unknown.iter().filter(|call| call.began < deadline) {
            let index = call.began;
            let Err(slot) = used.binary_search(&index) else { continue };
            let mut state = place.state.clone();
            state.apply(call.op);
            let next = Place { next: place.next, ahead: place.ahead.clone(), state };
            let is_known = |sets: &Vec<Vec<usize>>| {
                let has = |other: &usize| *other == index || used.binary_search(other).is_ok();
                sets.iter().any(|set| set.iter().all(has))
            };
            if !seen.get(&next).is_some_and(is_known) {
                waiting.push_back((next, [&used[..slot], &[index], &used[slot..]].concat()));
            }
        }
    }
    Ok(Some(furthest))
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
