//! When two failures are the same.

use std::collections::BTreeSet;

/// What is left of a report without the details that vary between runs of one bug: the place of
/// the panic, if it is one, and the words of the first line that have no digits, each once.
pub(super) fn signature(failure: &str) -> String {
    // A panic that was caught earlier may have nothing to do with the cause.
    let after_first = failure.strip_prefix("first panicked").and_then(|f| f.split_once("\nthen "));
    let line = after_first.map_or(failure, |(_, cause)| cause).lines().next().unwrap_or_default();
    let panic = line.strip_prefix("panicked at ").and_then(|rest| rest.split_once(": "));
    let (place, message) = panic.unzip();
    let mut seen = BTreeSet::new();
    let words = (message.unwrap_or(line).split(|c: char| !c.is_alphanumeric() && c != '_'))
        .filter(|word| !word.is_empty() && !word.contains(char::is_numeric) && seen.insert(*word));
    place.into_iter().chain(words).collect::<Vec<_>>().join(" ")
}

/// Where the tasks of a deadlock wait: those whose holder is known, or else the test's body.
pub(super) fn waits(failure: &str) -> String {
    let list = failure.split_once("nothing is left that could wake\n").map_or("", |(_, it)| it);
    let waiters = list.lines().take_while(|line| line.starts_with("  "));
    let held = ", for something that ";
    let mark = if waiters.clone().any(|line| line.contains(held)) { held } else { "(test body)" };
    let places: BTreeSet<_> = (waiters.filter(|line| line.contains(mark)))
        .filter_map(|line| line.split_once(", waits "))
        .flat_map(|(_, wait)| wait.split(" at ").skip(1))
        // The folder differs between machines.
        .filter_map(|rest| rest.split(',').next()?.rsplit('/').next()?.split(' ').next())
        .collect();
    places.into_iter().flat_map(|place| [" ", place]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_times_and_earlier_panics_do_not_matter() {
        assert_eq!(
            signature("panicked at a.rs:1:5: n1 lost [Put(3), Put(4)]\n  on host \"x\""),
            signature(
                "first panicked at b.rs:2:2: EIO\n  on host \"y\"\n\
                 then panicked at a.rs:1:5: n2 lost [Put(17)]\n  on host \"z\""
            ),
        );
        assert_eq!(signature("deadlock at 1.5s: x\n  a"), signature("deadlock at 20.1s: x\n  b"));
    }

    #[test]
    fn deadlocks_differ_by_where_their_tasks_wait() {
        let at = |place: &str| {
            waits(&format!(
                "deadlock at 1s: nothing is left that could wake\n  host \"a\": task 2 spawned at \
                 a.rs:1:1, waits in `mutex` at {place}, for something that task 1 holds"
            ))
        };
        assert_eq!(at("/ci/a.rs:7:5"), at("/src/a.rs:7:5"));
        assert_ne!(at("/ci/a.rs:7:5"), at("/ci/a.rs:9:5"));
    }

    #[test]
    fn the_place_and_the_words_do() {
        let panic = signature("panicked at a.rs:1:5: Err(Lost)");
        assert_ne!(panic, signature("panicked at a.rs:2:5: Err(Lost)"));
        assert_ne!(panic, signature("panicked at a.rs:1:5: Err(Stale)"));
    }
}
