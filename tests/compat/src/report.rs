//! The table, and the tests that pass on tokio alone.

use crate::execute::{Verdicts, WHOLE_FILE};

pub struct Comparison {
    name: String,
    floor: usize,
    /// How many tests pass on tokio. The others say nothing of the simulator.
    real: usize,
    /// Those of them that fail in simulation, with what they said.
    lost: Vec<(String, String)>,
    /// The same for the programs that did not finish in simulation. They are not counted.
    unfinished: Vec<(String, String)>,
}

impl Comparison {
    pub fn new(name: String, floor: usize, mut real: Verdicts, mut simulated: Verdicts) -> Self {
        real.retain(|_, verdict| verdict.is_ok());
        let lost = real.keys().filter_map(|test| {
            let verdict = simulated.remove(test).unwrap_or(Err("does not compile".to_owned()));
            Some((test.clone(), verdict.err()?))
        });
        let lost = lost.collect();
        let unfinished = simulated.into_iter().filter(|(test, _)| test.ends_with(WHOLE_FILE));
        let unfinished = unfinished.filter_map(|(file, verdict)| Some((file, verdict.err()?)));
        Self { name, floor, real: real.len(), lost, unfinished: unfinished.collect() }
    }

    pub fn reaches_floor(&self) -> bool {
        self.real > 0 && self.simulated() * 100 >= self.real * self.floor
    }

    fn simulated(&self) -> usize {
        self.real - self.lost.len()
    }

    fn row(&self) -> String {
        let Self { name, real, floor, .. } = self;
        let simulated = self.simulated();
        let per_mille = (simulated * 1000).checked_div(*real).unwrap_or(0);
        let share = format!("{}.{}%", per_mille / 10, per_mille % 10);
        format!("| {name:<26} | {real:>13} | {simulated:>18} | {share:>6} | {floor:>4}% |\n")
    }
}

pub fn render(comparisons: &[Comparison]) -> String {
    let mut text = String::new();
    for Comparison { name, lost, unfinished, .. } in comparisons {
        let failures = lost.iter().chain(unfinished);
        text.extend(failures.map(|(test, reason)| format!("{name}: {test}: {reason}\n")));
    }
    text +=
        "\n| Crate                      | Pass on tokio | Of them, simulated |  Share | Floor |\n";
    text +=
        "|----------------------------|--------------:|-------------------:|-------:|------:|\n";
    text.extend(comparisons.iter().map(Comparison::row));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_passes_on_tokio_counts_and_a_missing_test_is_lost() {
        let verdicts = |list: &[(&str, bool)]| -> Verdicts {
            let verdict = |passed: bool| passed.then_some(()).ok_or("no".to_owned());
            list.iter().map(|(name, passed)| (name.to_string(), verdict(*passed))).collect()
        };
        let real = verdicts(&[("a", true), ("b", true), ("c", true), ("d", false)]);
        let simulated = verdicts(&[("a", true), ("b", false), ("d", true), ("e::*", false)]);
        let comparison = Comparison::new("x".to_owned(), 34, real, simulated);

        assert_eq!((comparison.real, comparison.simulated()), (3, 1));
        assert!(!comparison.reaches_floor());
        assert!(
            render(&[comparison]).starts_with("x: b: no\nx: c: does not compile\nx: e::*: no\n")
        );
    }
}
