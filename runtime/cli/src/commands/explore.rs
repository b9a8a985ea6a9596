//! `explore`: fresh seeds for every simulated test, on all cores.

use std::collections::BTreeSet;
use std::env;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use cargo_metadata::camino::Utf8Path;
use clap::{CommandFactory, Parser};
use crc32fast::hash;
use indicatif::{ProgressBar, ProgressStyle};
use sim_harness::{parse, profile};

use super::outputs::{Outputs, read};
use crate::args::CargoArgs;
use crate::error::{Error, Result};
use crate::explore::{self, Budget, Kept, Progress, Target};
use crate::files;
use crate::results::{Results, Shard, Terms, interleave};
use crate::swap::Swap;

const DEFAULT_DURATION: Duration = Duration::from_secs(60);
const BAR_LENGTH: u64 = 1000;

/// A first seed that is drawn has at most twelve digits, to be easy to read and to type.
const FIRST_SEEDS: u64 = 1_000_000_000_000;

/// Runs fresh seeds of every simulated test, and groups the failures by cause.
#[derive(Parser)]
#[command(
    name = "cargo sim explore",
    no_binary_name = true,
    args_override_self = true,
    override_usage = "cargo sim explore [OPTIONS] [ARGUMENTS OF `cargo test`]",
    after_help = "Any other argument is `cargo test`'s, and chooses what is built and which tests run."
)]
struct Options {
    /// Run so many seeds of each test, over all shards together
    #[arg(long, value_name = "COUNT", value_parser = count)]
    seeds: Option<NonZeroU64>,
    /// Start no seed after so long, such as 90s or 2h [default without --seeds: 1m]
    #[arg(long, value_parser = duration)]
    duration: Option<Duration>,
    /// The seed to count up from [default: a random one]
    #[arg(long, value_name = "SEED", value_parser = number)]
    first_seed: Option<u64>,
    /// Run only the K-th of every N seeds, K being from 1 to N
    #[arg(long, value_name = "K/N", default_value = "1/1")]
    shard: Shard,
    /// How many seeds run at once [default: SIM_JOBS, or else the number of cores]
    #[arg(long, short, value_parser = jobs)]
    jobs: Option<usize>,
    /// Start no seed after the first failure
    #[arg(long)]
    fail_fast: bool,
    /// Run only fresh seeds [default with --seeds]
    #[arg(long, conflicts_with_all = ["guided", "resume"])]
    blind: bool,
    /// Also continue the runs that reach rare code or a rare `sometimes!` [default without --seeds]
    #[arg(long)]
    guided: bool,
    /// Go on from the runs that these results have kept, too
    #[arg(long, value_name = "FILE")]
    resume: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let (own, cargos) = separate(words);
    let options = Options::parse_from(own);
    options.outputs.check(None)?;
    options.outputs.outdate()?;
    let mut budget = options.budget()?;
    let args = explore::arguments(&cargos)?;
    let swap = Swap::prepare(&args)?;
    let tests = explore::discover(&swap, &args)?;
    let terms = options.terms(&swap, &args, &tests)?;
    let store = swap.target_dir.join("kept");
    if let Some(kept) = &mut budget.guidance {
        load(&store)?.into_iter().for_each(|(title, runs)| add(kept, title, &runs));
    }

    let template = "{elapsed_precise} [{bar:10}] {wide_msg}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    let bar = ProgressBar::new(BAR_LENGTH).with_style(style.progress_chars("=> "));
    // A bar clears itself when it is dropped.
    let bar = (!bar.is_hidden()).then_some(move |progress| show(&bar, progress));
    let results = explore::sweep(&tests, &budget, terms, bar)?;
    if budget.guidance.is_some() {
        save(&store, &results).unwrap_or_else(|error| eprintln!("warning: {error}"));
    }
    options.outputs.deliver(&results)
}

/// Like all else in the target folder, what cannot be read is made anew.
fn load(store: &Utf8Path) -> Result<Kept> {
    let text = files::read(&store.join("runs.json"))?.unwrap_or_default();
    Ok(serde_json::from_str(&text).unwrap_or_default())
}

fn save(store: &Utf8Path, results: &Results) -> Result<()> {
    let _alone = files::lock(store)?;
    let mut kept = load(store)?;
    let guided = results.tests.iter().filter(|test| test.landmarks > 0);
    kept.extend(guided.map(|test| (test.title(), test.kept.clone())));
    files::write(&store.join("runs.json"), serde_json::json!(kept).to_string())
}

fn add(kept: &mut Kept, title: String, runs: &[String]) {
    let known = kept.entry(title).or_default();
    *known = interleave(known, runs);
}

fn show(bar: &ProgressBar, Progress { done, runs, landmarks, kept, failed, causes }: Progress) {
    let rate = runs as f64 / bar.elapsed().as_secs_f64();
    let guided = if landmarks > 0 {
        format!("landmarks: {landmarks}, kept: {kept}, ")
    } else {
        String::new()
    };
    bar.set_position((done * BAR_LENGTH as f64) as u64);
    bar.set_message(format!(
        "runs: {runs} ({rate:.0}/s), {guided}failed: {failed}, causes: {causes}"
    ));
}

impl Options {
    fn budget(&self) -> Result<Budget> {
        let variable = env::var("SIM_JOBS").ok().filter(|text| !text.trim().is_empty());
        let jobs = match (self.jobs, variable) {
            (Some(jobs), _) => jobs,
            (None, Some(text)) => jobs(&text).map_err(|cause| Error::Jobs { text, cause })?,
            (None, None) => std::thread::available_parallelism().map_or(1, usize::from),
        };
        // Shards that each draw their own first seed still keep to different remainders.
        let drawn = RandomState::new().hash_one(0) % FIRST_SEEDS;
        let mut kept = Kept::new();
        for path in &self.resume {
            read(path)?.tests.iter().for_each(|test| add(&mut kept, test.title(), &test.kept));
        }
        let is_guided =
            self.guided || !self.resume.is_empty() || self.seeds.is_none() && !self.blind;
        Ok(Budget {
            guidance: is_guided.then_some(kept),
            first_seed: self.first_seed.unwrap_or(drawn - drawn % self.shard.count()),
            seeds: self.seeds.map(NonZeroU64::get),
            duration: self.duration.or(self.seeds.is_none().then_some(DEFAULT_DURATION)),
            shard: self.shard,
            jobs,
            fail_fast: self.fail_fast,
        })
    }

    fn terms(&self, swap: &Swap, args: &CargoArgs, tests: &[Target]) -> Result<Terms> {
        const BUILD: [&str; 5] =
            ["--release", "--profile", "--features", "--all-features", "--no-default-features"];
        let given = |number: Option<u64>| number.map(|number| number.to_string());
        let variable = |name| {
            let value = env::var(name).ok().map(|value| value.trim().to_lowercase());
            (name, value.filter(|value| !value.is_empty()))
        };
        let names = BTreeSet::from_iter(tests.iter().map(|it| format!("{} {}", it.suite, it.name)));
        let members = swap.workspace.workspace_packages();
        let folders = || members.iter().filter_map(|it| it.manifest_path.parent());
        let sources = files::fingerprint(folders())?;
        let checksum = |text: String| format!("{:08x}", hash(text.as_bytes()));
        // The costs count, not their path. A test looks for that from here, and from its package.
        let costs = env::var("SIM_PROFILE").ok().and_then(|path| {
            let paths = [Utf8Path::new(".")].into_iter().chain(folders()).map(|it| it.join(&path));
            paths.flat_map(|path| profile::load(path.as_ref())).next()
        });
        let terms = [
            ("--first-seed", given(self.first_seed)),
            ("--seeds", given(self.seeds.map(NonZeroU64::get))),
            ("--duration", self.duration.map(|duration| format!("{duration:?}"))),
            ("--blind", self.blind.then(|| "set".to_owned())),
            ("--guided", self.guided.then(|| "set".to_owned())),
            ("the profile or a feature", Some(format!("{:?}", args.only(&BUILD)))),
            variable("SIM_CPU"),
            variable("SIM_TIME_LIMIT"),
            ("SIM_PROFILE", costs.as_ref().map(profile::to_toml).map(checksum)),
            ("instrumentation", swap.is_instrumented.then(|| "set".to_owned())),
            ("the target", Some(swap.cargo.triples(args).join(" "))),
            ("Cargo.lock", files::read(&swap.lockfiles.swapped())?.map(checksum)),
            ("the choice of tests", Some(checksum(String::from_iter(names)))),
            ("the source code", Some(format!("{sources:08x}"))),
        ];
        let text =
            |(name, value): (&str, Option<_>)| (name.into(), value.unwrap_or("unset".into()));
        Ok(terms.map(text).into())
    }
}

/// Parts the words that are [`Options`] from those that are cargo's.
fn separate(words: &[OsString]) -> (Vec<OsString>, Vec<OsString>) {
    let mut command = Options::command();
    command.build();
    let (mut own, mut cargos) = (Vec::new(), Vec::new());
    let mut words = words.iter().cloned();
    while let Some(word) = words.next() {
        let text = word.to_string_lossy().into_owned();
        let name = if text.starts_with("--") { text.split('=').next() } else { text.get(..2) };
        let is_named = |option: &&clap::Arg| {
            let long = option.get_long().map(|long| format!("--{long}"));
            let short = option.get_short().map(|short| format!("-{short}"));
            [long, short].iter().flatten().any(|spelling| Some(spelling.as_str()) == name)
        };
        match command.get_arguments().find(is_named) {
            Some(option) => {
                own.push(word);
                if option.get_action().takes_values() && name == Some(&text) {
                    own.extend(words.next());
                }
            }
            None if text == "--" => cargos.extend([word].into_iter().chain(&mut words)),
            None => cargos.push(word),
        }
    }
    (own, cargos)
}

type Parsed<T> = std::result::Result<T, String>;

fn expect<T>(parsed: Option<T>, expected: &str) -> Parsed<T> {
    parsed.ok_or_else(|| format!("expected {expected}"))
}

fn number(text: &str) -> Parsed<u64> {
    expect(parse::number(text), "a whole number, such as 1000")
}

fn count(text: &str) -> Parsed<NonZeroU64> {
    expect(NonZeroU64::new(number(text)?), "at least 1")
}

fn duration(text: &str) -> Parsed<Duration> {
    let parsed = parse::duration(text).filter(|length| !length.is_zero());
    expect(parsed, "a positive duration, such as 90s or 1h30m")
}

fn jobs(text: &str) -> Parsed<usize> {
    expect(parse::jobs(text), parse::JOBS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_options_may_stand_anywhere_before_the_dashes() {
        let line = "-p shop --seeds 5 orders -j2 --json - --release --shard=1/2 -- --seeds -h";
        let (own, cargos) = separate(&line.split(' ').map(OsString::from).collect::<Vec<_>>());
        assert_eq!(own.join(" ".as_ref()), "--seeds 5 -j2 --json - --shard=1/2");
        assert_eq!(cargos.join(" ".as_ref()), "-p shop orders --release -- --seeds -h");
    }
}
