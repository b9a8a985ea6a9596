//! Builds the tests and finds out how to start each.
//!
//! Cargo is told that this program is the runner of test binaries. So it says exactly how it would
//! have started each: in which folder, with which variables and with which filters.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::Arc;
use std::{env, io, process};

use serde::{Deserialize, Serialize};
use toml::Value;

use crate::args::{ArgsError, CargoArgs, Verb};
use crate::cargo;
use crate::cargo_config::CargoConfig;
use crate::error::{Error, Result};
use crate::swap::Swap;

/// Cargo's options that choose targets. Without one it would also run the doctests.
const SELECTIONS: [&str; 11] = [
    "--all-targets",
    "--bench",
    "--benches",
    "--bin",
    "--bins",
    "--doc",
    "--example",
    "--examples",
    "--lib",
    "--test",
    "--tests",
];

/// These choose seeds or take over the process, which is the sweep's to do.
const OVERRULED: [&str; 6] =
    ["SIM_BRANCHES", "SIM_BREAK", "SIM_DEBUG", "SIM_REPLAY", "SIM_SEED", "SIM_SEEDS"];

/// One `#[test]`, which may or may not be simulated.
pub struct Target {
    pub suite: String,
    pub name: String,
    launch: Arc<Launch>,
}

/// How cargo starts one test binary.
#[derive(Serialize, Deserialize)]
struct Launch {
    /// The user's own, which comes before the program.
    #[serde(skip)]
    runner: Vec<String>,
    program: PathBuf,
    arguments: Vec<OsString>,
    folder: PathBuf,
    variables: Vec<(OsString, OsString)>,
}

/// The arguments for `cargo test`.
pub fn arguments(words: &[OsString]) -> Result<CargoArgs> {
    let args = CargoArgs::parse(Verb::Test, words)?;
    if let Some(option) = ["--doc", "--no-run"].into_iter().find(|option| args.has(option)) {
        return Err(Error::NotForExplore(option));
    }
    if SELECTIONS.iter().any(|option| args.has(option)) {
        return Ok(args);
    }
    Ok(CargoArgs::parse(Verb::Test, &[&["--tests".into()], words].concat())?)
}

/// The tests that `cargo test` would run.
pub fn discover(swap: &Swap, args: &CargoArgs) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for launch in build(swap, args)? {
        let (suite, launch) = (launch.suite(), Arc::new(launch));
        let target = |name| Target { suite: suite.clone(), name, launch: launch.clone() };
        targets.extend(launch.list()?.into_iter().map(target));
    }
    Ok(targets)
}

fn build(swap: &Swap, args: &CargoArgs) -> Result<Vec<Launch>> {
    let (config, mut triples) = (&swap.cargo.config, swap.cargo.triples(args));
    // The tests of a procedural macro are built for the host in any case.
    triples.push(swap.cargo.host().to_owned());
    // Unlike this program's own path, that one has no space for cargo to split at.
    let ours = [format!("/proc/{}/exe", process::id()), "describe-launch".to_owned()];
    let (mut command, mut runners) = (cargo::command(), Vec::new());
    command.arg("test");
    for triple in BTreeSet::from_iter(&triples) {
        let key = ["target", triple, "runner"];
        // Cargo does not let a list take the place of a string.
        let is_string = config.written(&key).is_some_and(Value::is_str);
        let runner = if is_string { Value::from(ours.join(" ")) } else { ours.to_vec().into() };
        command.env_remove(CargoConfig::variable(&key));
        runners.push(format!("target.{}.runner={runner}", Value::from(&**triple)));
    }
    swap.apply_with(&mut command, &runners);
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(Error::io("run", command.get_program()))?;
    if !output.status.success() {
        return Err(Error::Cargo("test"));
    }
    let lines = output.stdout.split(|&byte| byte == b'\n');
    let runner = config.runner(&triples[0]);
    let launches = lines.filter_map(|line| serde_json::from_slice(line).ok());
    Ok(launches.map(|launch| Launch { runner: runner.clone(), ..launch }).collect())
}

/// What this program does as cargo's runner: it prints the command `words`, and does not run it.
pub fn describe_launch(words: &[OsString]) -> Result<ExitCode> {
    let [program, arguments @ ..] = words else {
        return Err(ArgsError::MissingValue("describe-launch".to_owned()).into());
    };
    let launch = Launch {
        runner: Vec::new(),
        program: program.into(),
        arguments: arguments.to_vec(),
        folder: env::current_dir().map_err(Error::io("find", "."))?,
        variables: env::vars_os().collect(),
    };
    let line = serde_json::to_string(&launch).map_err(io::Error::from);
    println!("{}", line.map_err(Error::io("describe", program))?);
    Ok(ExitCode::SUCCESS)
}

impl Launch {
    fn command(&self) -> Command {
        let mut words = self.runner.iter().map(OsStr::new).chain([self.program.as_os_str()]);
        let mut command = Command::new(words.next().expect("there is the program"));
        command.args(words);
        let is_kept = |(name, _): &&(OsString, _)| !OVERRULED.iter().any(|other| name == other);
        command.env_clear().envs(self.variables.iter().filter(is_kept).cloned());
        command.current_dir(&self.folder).stdin(Stdio::null());
        command
    }

    /// The package and the target, the same on every machine.
    fn suite(&self) -> String {
        let package = self.variables.iter().find(|(name, _)| name == "CARGO_PKG_NAME");
        let package = package.map_or(OsStr::new(""), |(_, value)| value).to_string_lossy();
        let file = Path::new(&self.program).file_name().unwrap_or_default().to_string_lossy();
        format!("{package}::{}", file.rsplit_once('-').map_or(&*file, |(target, _hash)| target))
    }

    fn list(&self) -> Result<Vec<String>> {
        let mut command = self.command();
        let output = command.args(&self.arguments).arg("--list").stderr(Stdio::inherit()).output();
        let output = output.map_err(Error::io("run", &self.program))?;
        if !output.status.success() {
            return Err(Error::Listing(self.suite()));
        }
        let text = String::from_utf8_lossy(&output.stdout);
        Ok(text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect())
    }
}

impl Target {
    /// The command that runs this test alone.
    pub fn command(&self) -> Command {
        let mut command = self.launch.command();
        let is_about_ignored =
            |word: &&OsString| *word == "--ignored" || *word == "--include-ignored";
        command.args(["--exact", &self.name]);
        command.args(self.launch.arguments.iter().filter(is_about_ignored));
        command
    }
}
