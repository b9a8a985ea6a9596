//! The table, and the tests that pass on tokio alone.

use crate::execute::{Results, Verdicts, WHOLE_FILE};

pub struct Comparison {
    name: String,
    floor: usize,
    /// How many tests pass on tokio. The others say nothing of the simulator.
    real: usize,
    /// Whether any test was built for the simulator.
    builds: bool,
    /// How many of them pass under `cargo sim`, but not on the simulated network.
    on_real_sockets: usize,
    /// Those of them that fail in simulation, with what they said.
    lost: Vec<(String, String)>,
    /// The same for the programs that did not finish in simulation. They are not counted.
    unfinished: Vec<(String, String)>,
}

impl Comparison {
    pub fn new(name: String, floor: usize, mut real: Verdicts, simulated: Results) -> Self {
        let Results { verdicts: mut simulated, on_real_sockets } = simulated;
        real.retain(|_, verdict| verdict.is_ok());
        let on_real_sockets = real.keys().filter(|test| on_real_sockets.contains(*test)).count();
        let builds = !simulated.is_empty();
        let lost = real.keys().filter_map(|test| {
            let verdict = simulated.remove(test).unwrap_or(Err("does not compile".to_owned()));
            Some((test.clone(), verdict.err()?))
        });
        let lost = lost.collect();
        let unfinished = simulated.into_iter().filter(|(test, _)| test.ends_with(WHOLE_FILE));
        let unfinished = unfinished.filter_map(|(file, verdict)| Some((file, verdict.err()?)));
        let unfinished = unfinished.collect();
        Self { name, floor, real: real.len(), builds, on_real_sockets, lost, unfinished }
    }

    pub fn reaches_floor(&self) -> bool {
        self.builds && self.passed() * 100 >= self.real * self.floor
    }

    fn passed(&self) -> usize {
        self.real - self.lost.len()
    }

    fn row(&self) -> String {
        let Self { name, real, on_real_sockets, floor, .. } = self;
        let counts = match (real, self.builds) {
            (0, _) => "no test builds and passes | | |".to_owned(),
            (_, false) => format!("{real} | does not build | |"),
            (_, true) => {
                let simulated = self.passed() - on_real_sockets;
                let per_mille = self.passed() * 1000 / real;
                let share = format!("{}.{}%", per_mille / 10, per_mille % 10);
                format!("{real} | {simulated} | {on_real_sockets} | {share}")
            }
        };
        format!("| {name} | {counts} | {floor}% |\n")
    }
}

pub fn render(comparisons: &[Comparison]) -> String {
    let mut text = String::new();
    for Comparison { name, lost, unfinished, .. } in comparisons.iter().filter(|it| it.builds) {
        let failures = lost.iter().chain(unfinished);
        text.extend(failures.map(|(test, reason)| format!("{name}: {test}: {reason}\n")));
    }
    text += "\n| Crate | Pass on tokio | Simulated | On real sockets | Share | Floor |\n";
    text += "|---|--:|--:|--:|--:|--:|\n";
    text.extend(comparisons.iter().map(Comparison::row));
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts(list: &[(&str, bool)]) -> Verdicts {
        let verdict = |passed: bool| passed.then_some(()).ok_or("no".to_owned());
        list.iter().map(|(name, passed)| (name.to_string(), verdict(*passed))).collect()
    }

    fn compare(real: &[(&str, bool)], simulated: &[(&str, bool)]) -> Comparison {
        let on_real_sockets = ["d".to_owned(), "s".to_owned()].into();
        let simulated = Results { verdicts: verdicts(simulated), on_real_sockets };
        Comparison::new("x".to_owned(), 51, verdicts(real), simulated)
    }

    #[test]
    fn only_what_passes_on_tokio_counts_and_a_missing_test_is_lost() {
        let comparison = compare(
            &[("a", true), ("b", true), ("c", true), ("d", false), ("s", true)],
            &[("a", true), ("b", false), ("d", true), ("e::*", false), ("s", true)],
        );
        assert_eq!(comparison.row(), "| x | 4 | 1 | 1 | 50.0% | 51% |\n");
        assert!(!comparison.reaches_floor());
        assert!(
            render(&[comparison]).starts_with("x: b: no\nx: c: does not compile\nx: e::*: no\n")
        );
    }

    #[test]
    fn a_crate_that_does_not_build_has_no_share() {
        let [on_neither, on_tokio] = [compare(&[], &[]), compare(&[("a", true)], &[])];
        assert_eq!(on_neither.row(), "| x | no test builds and passes | | | | 51% |\n");
        assert_eq!(on_tokio.row(), "| x | 1 | does not build | | | 51% |\n");
        assert!(!on_neither.reaches_floor() && !on_tokio.reaches_floor());
    }
}
