//! Compiles a crate's tests for one side.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use cargo_metadata::Message;

use crate::Repository;
use crate::checkout::{Checkout, Target};
use crate::suite::Suite;

#[derive(Clone, Copy, Debug)]
pub enum Side {
    Real,
    Simulated,
}

/// The program of each target that compiles. Published tests often lean on files or crates that
/// were not published with them, so one that does not compile stops nothing.
pub fn tests<'a>(
    repository: &Repository,
    checkout: &Checkout,
    suite: &Suite,
    targets: &[&'a Target],
    side: Side,
) -> Result<Vec<(&'a Target, PathBuf)>> {
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let mut command = match side {
        Side::Real => Command::new(env!("CARGO")),
        Side::Simulated => Command::new(cargo_sim(repository)?),
    };
    command.args(["build", "--keep-going"]).args(selection(targets));
    match &suite.features {
        Some(features) => command.arg(format!("--features={}", features.join(","))),
        None => command.arg("--all-features"),
    };
    command.args((!suite.default_features).then_some("--no-default-features"));
    command.current_dir(&checkout.folder).env("CARGO_TARGET_DIR", repository.scratch.join("build"));

    let mut programs = Vec::new();
    for artifact in artifacts(&mut command)?.into_iter().filter(|artifact| artifact.profile.test) {
        let built = Target::of(&artifact.target);
        let target = targets.iter().find(|target| Some(**target) == built.as_ref());
        programs.extend(target.copied().zip(artifact.executable.map(PathBuf::from)));
    }
    Ok(programs)
}

/// `cargo build` has no option for the library's tests alone, and refuses a file by name if it
/// needs a feature that is off. `--tests` does for both.
fn selection(targets: &[&Target]) -> Vec<String> {
    let by_name = targets.iter().map(|target| match target {
        Target::File { name, required_features } if required_features.is_empty() => {
            Some(format!("--test={name}"))
        }
        _ => None,
    });
    by_name.collect::<Option<_>>().unwrap_or_else(|| vec!["--tests".to_owned()])
}

pub fn cargo_sim(repository: &Repository) -> Result<PathBuf> {
    let mut command = Command::new(env!("CARGO"));
    command.args(["build", "--quiet", "--package=cargo-sim"]).current_dir(&repository.root);
    let program = artifacts(&mut command)?.into_iter().find_map(|artifact| artifact.executable);
    Ok(program.context("cargo-sim does not build")?.into())
}

fn artifacts(command: &mut Command) -> Result<Vec<cargo_metadata::Artifact>> {
    command.arg("--message-format=json").stderr(Stdio::inherit());
    let output = command.output()?;
    let mut artifacts = Vec::new();
    for message in Message::parse_stream(&output.stdout[..]) {
        match message? {
            Message::CompilerArtifact(artifact) => artifacts.push(artifact),
            Message::CompilerMessage(said)
                if said.message.level == cargo_metadata::diagnostic::DiagnosticLevel::Error =>
            {
                eprint!("{}", said.message.rendered.unwrap_or_default());
            }
            _ => {}
        }
    }
    Ok(artifacts)
}
