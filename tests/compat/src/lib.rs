//! Runs published crates' own tests on tokio and on the simulator, and compares the results.
//!
//! The crates come from cargo's download and are copied under `target/compat`. Their sources are
//! not edited; their manifest gains the `async-sim` dev-dependency, as a user's would.

pub mod api;
mod build;
mod checkout;
mod execute;
mod report;
mod suite;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use cargo_metadata::MetadataCommand;

use crate::build::Side;
use crate::checkout::{Checkout, Target};
use crate::execute::{Results, Verdicts};
use crate::report::Comparison;
use crate::suite::Suite;

/// Runs published crates' tests on tokio and on the simulator, and prints the table.
#[derive(clap::Parser)]
#[command(name = "compat")]
pub struct Options {
    /// Crates, as `name` or `name@version`; those of suites.toml by default
    crates: Vec<String>,
    /// The features to turn on, in place of the suite's own or all of them
    #[arg(long, value_delimiter = ',')]
    features: Option<Vec<String>>,
    /// Leave the default features off
    #[arg(long, requires = "features")]
    no_default_features: bool,
    /// Only the test files whose names start with one of these
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Run on tokio again, even where an earlier result is at hand
    #[arg(long)]
    fresh: bool,
}

/// Where this repository is.
struct Repository {
    root: PathBuf,
    /// Holds the copies and their builds.
    scratch: PathBuf,
}

impl Repository {
    fn find() -> Result<Self> {
        let metadata =
            MetadataCommand::new().current_dir(env!("CARGO_MANIFEST_DIR")).no_deps().exec()?;
        let scratch = metadata.target_directory.join("compat").into();
        Ok(Self { root: metadata.workspace_root.into(), scratch })
    }
}

/// Does what `options` ask, and fails if a suite is below its floor.
pub fn run(options: &Options) -> Result<()> {
    let repository = Repository::find()?;
    let mut comparisons = Vec::new();
    for suite in Suite::chosen(options)? {
        let name = suite.name.clone();
        comparisons.push(compare(&repository, suite, options).context(name)?);
    }
    print!("{}", report::render(&comparisons));
    ensure!(comparisons.iter().all(Comparison::reaches_floor), "a suite is below its floor");
    Ok(())
}

fn compare(repository: &Repository, suite: Suite, options: &Options) -> Result<Comparison> {
    let checkout = Checkout::new(repository, &suite)?;
    let targets = checkout.targets(&suite, &options.only)?;

    let cache = checkout.folder.join("verdicts-on-tokio.json");
    let mut known: BTreeMap<String, Verdicts> = match fs::read(&cache) {
        Ok(saved) if !options.fresh => serde_json::from_slice(&saved)?,
        _ => Default::default(),
    };
    let key = |target: &Target| {
        let defaults = if suite.default_features { "" } else { " alone" };
        format!("{} {:?}{defaults}", target.label(), suite.features)
    };
    let missing: Vec<_> = targets.iter().filter(|it| !known.contains_key(&key(it))).collect();
    for (target, program) in build::tests(repository, &checkout, &suite, &missing, Side::Real)? {
        let mut results = Results::default();
        results.add(&program, target, &checkout, Side::Real)?;
        known.insert(key(target), results.verdicts);
        fs::write(&cache, serde_json::to_vec(&known)?)?;
    }

    let passes = |target: &&Target| {
        known.get(&key(target)).is_some_and(|verdicts| verdicts.values().any(Result::is_ok))
    };
    let useful: Vec<_> = targets.iter().filter(passes).collect();
    let real = useful.iter().flat_map(|target| known[&key(target)].clone()).collect();
    let mut simulated = Results::default();
    for (target, program) in build::tests(repository, &checkout, &suite, &useful, Side::Simulated)?
    {
        simulated.add(&program, target, &checkout, Side::Simulated)?;
    }
    let name = format!("{} {}", suite.name, checkout.version);
    Ok(Comparison::new(name, suite.floor, real, simulated))
}
