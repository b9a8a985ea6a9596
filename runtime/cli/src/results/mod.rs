//! What a sweep found. This is also the JSON format, so fields may be added but never changed.

mod coverage;
mod junit;
mod shard;
mod summary;

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;

pub use coverage::Coverage;
pub use junit::junit;
use serde::{Deserialize, Serialize};
pub use shard::Shard;
pub use summary::Summary;

const FORMAT: u32 = 1;

/// A group lists so many of its seeds, the lowest.
const MAX_SEEDS: usize = 20;

/// Messages that hold random words could make a group of every seed.
const MAX_GROUPS: usize = 20;
const OTHER_CAUSES: &str = "(other causes)";

/// The most runs of one test that are kept for later sweeps.
pub const MAX_KEPT: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Results {
    format: u32,
    /// The shards of a sweep that lacks some come last.
    pub sweeps: Vec<Sweep>,
    /// Sorted by suite and name.
    pub tests: Vec<Test>,
    /// Sorted by place and name.
    pub sometimes: Vec<Sometimes>,
    /// Sorted by suite.
    #[serde(default)]
    pub coverage: Vec<Coverage>,
    /// The shards that a merge was not given.
    #[serde(default)]
    pub missing_shards: Vec<Shard>,
    /// Whether `merge` wrote it, and so can write it again.
    #[serde(default)]
    pub merged: bool,
}

/// What the shards of one sweep have in common, by name.
pub type Terms = BTreeMap<String, String>;

/// One call of `explore`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub shard: Shard,
    pub first_seed: u64,
    pub seconds: f64,
    /// Of all its processes together.
    #[serde(default)]
    pub cpu_seconds: f64,
    pub interrupted: bool,
    #[serde(default)]
    pub terms: Terms,
}

impl Sweep {
    /// Refuses two shards that cannot be of one sweep.
    fn check_sibling(&self, other: &Self) -> Result<(), MergeError> {
        let mut terms = self.terms.iter();
        let term = terms.find_map(|(name, this)| {
            let that = other.terms.get(name).filter(|that| *that != this)?;
            Some(format!("{name} differs ({this} and {that})"))
        });
        let why = match () {
            () if self.shard.count() != other.shard.count() => {
                Some("they are cut differently".into())
            }
            () if self.shard == other.shard => Some("a sweep has each shard once".into()),
            () => term,
        };
        why.map_or(Ok(()), |why| Err(MergeError::Strangers(self.shard, other.shard, why)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Test {
    pub suite: String,
    pub name: String,
    pub runs: u64,
    /// Summed over all jobs.
    pub seconds: f64,
    pub failures: Vec<Group>,
    /// What kept it from being explored to the end.
    pub error: Option<String>,
    /// How many of the runs went on from an earlier one.
    #[serde(default)]
    pub continued: u64,
    /// How many guided search has seen, in the sweep that saw most.
    #[serde(default)]
    pub landmarks: u64,
    /// The runs for later sweeps to go on from, the most valuable first.
    #[serde(default)]
    pub kept: Vec<String>,
}

/// The failures of one test that have one cause.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Group {
    pub cause: String,
    pub count: u64,
    /// Those that fail by themselves, without being continued.
    pub seeds: Vec<u64>,
    /// That of the lowest seed, or else of a continued run.
    pub example: Option<Example>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Example {
    pub seed: u64,
    #[serde(default)]
    pub is_continued: bool,
    pub report: String,
    /// The line to paste.
    pub replay: Option<String>,
    /// The end of what the seed printed.
    pub output: String,
}

/// A `sometimes!`, and in how many runs it was reached and held.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sometimes {
    pub place: String,
    pub name: String,
    #[serde(default)]
    pub reached: u64,
    #[serde(default)]
    pub held: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum MergeError {
    #[error("it is not what `cargo sim explore --json` writes: {0}")]
    Foreign(#[from] serde_json::Error),
    #[error("it has format {0}, and this `cargo sim` reads format {FORMAT}; upgrade cargo-sim")]
    Newer(u32),
    #[error("shard {shard} from seed {first_seed} is there already, and would count twice")]
    Twice { shard: Shard, first_seed: u64 },
    #[error("its shard {0} and the shard {1} before it are of different sweeps: {2}")]
    Strangers(Shard, Shard, String),
}

impl Default for Results {
    fn default() -> Self {
        let (sweeps, tests, sometimes, coverage, missing_shards) = Default::default();
        Self { format: FORMAT, sweeps, tests, sometimes, coverage, missing_shards, merged: false }
    }
}

impl Results {
    pub fn read(json: impl BufRead) -> Result<Self, MergeError> {
        let value: serde_json::Value = serde_json::from_reader(json)?;
        match u32::deserialize(&value["format"]) {
            Ok(format) if format > FORMAT => Err(MergeError::Newer(format)),
            _ => Ok(Self::deserialize(value)?),
        }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("every key is a string") + "\n"
    }

    fn merge(&mut self, other: Self) -> Result<(), MergeError> {
        for sweep in other.sweeps {
            let Sweep { shard, first_seed, .. } = sweep;
            if self.sweeps.iter().any(|old| (old.shard, old.first_seed) == (shard, first_seed)) {
                return Err(MergeError::Twice { shard, first_seed });
            }
            self.sweeps.push(sweep);
        }
        other.tests.into_iter().for_each(|test| self.add_test(test));
        other.sometimes.into_iter().for_each(|sometimes| self.add_sometimes(sometimes));
        other.coverage.into_iter().for_each(|coverage| self.add_coverage(coverage));
        Ok(())
    }

    pub fn add_test(&mut self, new: Test) {
        let order = |old: &Test| (&old.suite, &old.name).cmp(&(&new.suite, &new.name));
        match self.tests.binary_search_by(order) {
            Err(index) => self.tests.insert(index, new),
            Ok(index) => {
                let old = &mut self.tests[index];
                old.runs = old.runs.saturating_add(new.runs);
                old.seconds += new.seconds;
                old.continued = old.continued.saturating_add(new.continued);
                old.landmarks = old.landmarks.max(new.landmarks);
                old.kept = interleave(&old.kept, &new.kept);
                old.error = old.error.take().or(new.error);
                new.failures.into_iter().for_each(|group| _ = old.add_failures(group));
            }
        }
    }

    pub fn add_sometimes(&mut self, new: Sometimes) {
        let order = |old: &Sometimes| (&old.place, &old.name).cmp(&(&new.place, &new.name));
        match self.sometimes.binary_search_by(order) {
            Err(index) => self.sometimes.insert(index, new),
            Ok(index) => {
                let old = &mut self.sometimes[index];
                old.reached = old.reached.saturating_add(new.reached);
                old.held = old.held.saturating_add(new.held);
            }
        }
    }

    pub fn add_coverage(&mut self, new: Coverage) {
        match self.coverage.binary_search_by(|old| old.suite.cmp(&new.suite)) {
            _ if new.blocks == 0 => {}
            Err(index) => self.coverage.insert(index, new),
            Ok(index) => self.coverage[index].merge(new),
        }
    }

    /// Combines `parts`. Those that are not whole sweeps must be shards of one, which it checks for
    /// gaps. An error comes with the place of its part.
    pub fn of_parts(parts: Vec<Self>) -> Result<Self, (usize, MergeError)> {
        let (mut all, mut shards) = (Self { merged: true, ..Self::default() }, Vec::<Sweep>::new());
        for (place, part) in parts.into_iter().enumerate() {
            let open = part.open_shards();
            all.merge(part).map_err(|error| (place, error))?;
            for new in open {
                let agrees = shards.iter().try_for_each(|old| new.check_sibling(old));
                agrees.map_err(|error| (place, error))?;
                shards.push(new);
            }
        }
        let present: BTreeSet<Shard> = shards.iter().map(|sweep| sweep.shard).collect();
        let expected = present.first().into_iter().flat_map(|shard| shard.siblings());
        all.missing_shards = expected.filter(|shard| !present.contains(shard)).collect();
        all.sweeps.sort_by_cached_key(|sweep| shards.contains(sweep));
        Ok(all)
    }

    /// Those that belong to no whole sweep.
    fn open_shards(&self) -> Vec<Sweep> {
        let lacks = |count| match self.is_merged() {
            true => self.missing_shards.iter().any(|shard| shard.count() == count),
            false => count > 1,
        };
        // Whole sweeps may be cut in the same way, and come first.
        let mut seen = BTreeSet::from_iter(self.missing_shards.iter().copied());
        let open =
            self.sweeps.iter().rev().filter(|it| lacks(it.shard.count()) && seen.insert(it.shard));
        open.cloned().collect()
    }

    /// Files of an earlier version do not say.
    fn is_merged(&self) -> bool {
        self.merged || self.sweeps.len() > 1 || !self.missing_shards.is_empty()
    }

    pub fn runs(&self) -> u64 {
        self.tests.iter().map(|test| test.runs).fold(0, u64::saturating_add)
    }

    pub fn failed(&self) -> u64 {
        self.tests.iter().map(Test::failed).fold(0, u64::saturating_add)
    }

    pub fn is_complete(&self) -> bool {
        self.missing_shards.is_empty() && self.tests.iter().all(|test| test.error.is_none())
    }

    pub fn was_interrupted(&self) -> bool {
        self.sweeps.iter().any(|sweep| sweep.interrupted)
    }

    pub fn never_held(&self) -> impl Iterator<Item = &Sometimes> {
        self.sometimes.iter().filter(|sometimes| sometimes.held == 0)
    }
}

/// The best of two lists of kept runs.
pub fn interleave(one: &[String], other: &[String]) -> Vec<String> {
    let pairs = (0..MAX_KEPT).flat_map(|place| [one.get(place), other.get(place)]).flatten();
    let mut seen = BTreeSet::new();
    pairs.filter(|run| seen.insert(*run)).take(MAX_KEPT).cloned().collect()
}

impl Test {
    /// Names it among all the tests of a workspace.
    pub fn title(&self) -> String {
        format!("{} {}", self.suite, self.name)
    }

    pub fn failed(&self) -> u64 {
        self.failures.iter().map(|group| group.count).fold(0, u64::saturating_add)
    }

    /// Returns the group that they have joined.
    pub fn add_failures(&mut self, new: Group) -> &mut Group {
        let is_known = self.failures.iter().any(|group| group.cause == new.cause);
        let has_room = is_known || self.failures.len() < MAX_GROUPS;
        let cause = if has_room { new.cause } else { OTHER_CAUSES.to_owned() };
        let index = self.failures.iter().position(|group| group.cause == cause);
        let index = index.unwrap_or_else(|| {
            self.failures.push(Group { cause, count: 0, seeds: Vec::new(), example: None });
            self.failures.len() - 1
        });
        let group = &mut self.failures[index];
        group.count = group.count.saturating_add(new.count);
        group.seeds.extend(new.seeds);
        group.seeds.sort_unstable();
        group.seeds.dedup();
        group.seeds.truncate(MAX_SEEDS);
        // Of two for one seed, the later is the shrunk one.
        let examples = [new.example, group.example.take()].into_iter().flatten();
        group.example = examples.min_by_key(|example| (example.is_continued, example.seed));
        group
    }

    /// The most common first.
    pub fn groups(&self) -> Vec<&Group> {
        let mut groups: Vec<_> = self.failures.iter().collect();
        groups.sort_by_key(|&group| (std::cmp::Reverse(group.count), &group.cause));
        groups
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    const FORMAT_1: &str = include_str!("../../fixtures/results-1.json");

    /// Whether `new` is `old`, but for any fields that have been added.
    fn holds(new: &Value, old: &Value) -> bool {
        match (new, old) {
            (_, Value::Object(old)) => old.iter().all(|(name, old)| holds(&new[name], old)),
            (Value::Array(new), Value::Array(old)) => {
                new.len() == old.len() && new.iter().zip(old).all(|(new, old)| holds(new, old))
            }
            _ => new == old,
        }
    }

    /// Users keep these files, so those of 0.1 and 0.2 are never to be written again.
    #[test]
    fn a_merge_loses_nothing_of_any_version() {
        for text in [FORMAT_1, include_str!("../../fixtures/results-1-guided.json")] {
            let merged = Results::of_parts(vec![Results::read(text.as_bytes()).unwrap()]).unwrap();
            let mut old: Value = text.parse().unwrap();
            old["missing_shards"] = ["2/2"].into();
            assert!(holds(&merged.to_json().parse().unwrap(), &old), "{merged:#?}");
        }
    }

    #[test]
    fn the_results_of_0_1_give_their_counts() {
        let results = Results::read(FORMAT_1.as_bytes()).unwrap();
        let test = &results.tests[0];
        assert_eq!((test.runs, test.failed(), results.never_held().count()), (20, 3, 1));
    }

    #[test]
    fn the_kept_runs_of_two_shards_take_turns() {
        let one = include_str!("../../fixtures/results-1-guided.json");
        let other =
            one.replace("1/2", "2/2").replace(r#"["4 1500.2.7", "2"]"#, r#"["7", "2", "9"]"#);
        let parts = [one, &other].map(|text| Results::read(text.as_bytes()).unwrap());
        let merged = Results::of_parts(parts.into()).unwrap();
        assert_eq!(merged.tests[0].kept, ["4 1500.2.7", "7", "2", "9"]);
    }

    #[test]
    fn shards_of_different_sweeps_are_refused_and_whole_sweeps_are_not() {
        let shard = |shard: &str, first_seed: u64, seeds: &str| {
            let mut results = Results::read(FORMAT_1.replace("1/2", shard).as_bytes()).unwrap();
            results.sweeps[0].first_seed = first_seed;
            results.sweeps[0].terms.insert("--seeds".into(), seeds.into());
            results
        };
        for (other, why) in [
            (shard("2/3", 0, "9"), "cut differently"),
            (shard("1/2", 50, "9"), "each shard once"),
            (shard("2/2", 0, "8"), "--seeds differs (8 and 9)"),
        ] {
            let (place, error) = Results::of_parts(vec![shard("1/2", 0, "9"), other]).unwrap_err();
            assert!(place == 1 && error.to_string().contains(why), "{error}");
        }
        let night = |seed| Results::of_parts(vec![shard("1/2", seed, ""), shard("2/2", seed, "")]);
        let parts = vec![night(0).unwrap(), night(50).unwrap(), shard("1/1", 99, "")];
        assert!(Results::of_parts(parts).unwrap().is_complete());
        let parts = vec![night(0).unwrap(), shard("1/2", 50, "")];
        assert_eq!(Results::of_parts(parts).unwrap().missing_shards, ["2/2".parse().unwrap()]);
        for turns in 0..2 {
            let mut parts = vec![night(0).unwrap(), shard("1/2", 50, "9")];
            parts.rotate_left(turns);
            let again = Results::of_parts(vec![Results::of_parts(parts).unwrap()]).unwrap();
            assert_eq!(again.missing_shards, ["2/2".parse().unwrap()]);
            assert!(Results::of_parts(vec![again, shard("2/2", 50, "9")]).unwrap().is_complete());
        }
    }

    #[test]
    fn causes_without_end_share_a_group() {
        let mut test = Test::default();
        for seed in (0..100).rev() {
            let cause = seed.to_string();
            test.add_failures(Group { cause, count: 1, seeds: vec![seed], example: None });
        }
        let rest = test.groups()[0];
        assert_eq!((test.failures.len(), test.failed()), (MAX_GROUPS + 1, 100));
        assert_eq!((rest.cause.as_str(), &rest.seeds), (OTHER_CAUSES, &Vec::from_iter(0..20)));
    }

    #[test]
    fn no_damaged_file_panics() {
        let mut rng = sim_kernel::Rng::from_seed(1, "test", 0);
        let mut below = |bound| rng.pick(bound);
        let pieces = ["", "0", "18446744073709551615", "-", "/", "\"", "null", "1e308"];
        let mut accepted = 0;
        for _ in 0..2_000 {
            let (mut text, at) = (FORMAT_1.to_owned(), below(FORMAT_1.len() - 1));
            text.replace_range(at..at + below(2), pieces[below(pieces.len())]);
            let other = Results::read(FORMAT_1.replace("1/2", "2/2").as_bytes()).unwrap();
            if let Ok(damaged) = Results::read(text.as_bytes())
                && let Ok(merged) = Results::of_parts(vec![other, damaged])
            {
                assert!(Summary(&merged).to_string().ends_with('\n'));
                assert!(junit(&merged).ends_with("</testsuites>\n"));
                accepted += 1;
            }
        }
        assert!(accepted > 100, "{accepted}");
    }
}
