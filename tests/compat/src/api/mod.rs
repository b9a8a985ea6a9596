//! Checks that the swapped tokio has all of the real one's stable API, under each feature.
//!
//! Rustdoc describes both as JSON. Every path, signature and trait implementation of the real one,
//! auto traits included, must be in the swapped one, which may have more.

mod listing;
mod signature;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use toml::{Table, toml};

use crate::Repository;
use crate::build::cargo_sim;
use listing::{Crate, Listing};

/// Those that a stable compiler accepts. The first is none at all.
const FEATURES: &str = ",fs,io-std,io-util,macros,net,process,rt,rt-multi-thread,signal,sync,\
    test-util,time,full";

/// Compares tokio's public API with what `cargo sim` puts in its place.
#[derive(clap::Parser)]
#[command(name = "api")]
pub struct Options {
    /// Versions of tokio
    #[arg(default_value = "1.55.0")]
    versions: Vec<String>,
    /// Sets of features to compare under, such as `net,rt+time`
    #[arg(long, value_delimiter = ',', default_value = FEATURES)]
    features: Vec<String>,
}

/// Prints what is missing and a table, and fails if anything is.
pub fn run(options: &Options) -> Result<()> {
    let repository = Repository::find()?;
    let mut table = "| tokio | Features | Facts | Missing |\n|---|---|--:|--:|\n".to_owned();
    let mut is_complete = true;
    for version in &options.versions {
        let scratch = repository.scratch.join("api").join(version);
        let real = toml!(version = (format!("={version}")));
        let swapped = generate(&repository, &scratch.join("project"), &real)?;
        let swapped = toml!(path = (swapped.display().to_string()));
        for features in &options.features {
            let api = |side, source, crates| {
                describe(&repository, &scratch.join(side), source, features, crates)
            };
            let wanted = api("real", &real, &["tokio"][..])?;
            let found = api("swapped", &swapped, &["tokio", "sim-tokio"][..])?;
            let missing = report_missing(&wanted, &found);
            is_complete &= missing == 0;
            table += &format!("| {version} | {features} | {} | {missing} |\n", wanted.len());
        }
    }
    print!("{table}");
    ensure!(is_complete, "the swapped tokio lacks part of the API");
    Ok(())
}

fn report_missing(wanted: &Listing, found: &Listing) -> usize {
    let missing: BTreeSet<_> = wanted.difference(found).collect();
    for (path, fact) in &missing {
        println!("{path}\n  missing: {fact}");
        let others = found.difference(wanted).filter(|(other, _)| other == path);
        others.for_each(|(_, fact)| println!("    found: {fact}"));
    }
    missing.len()
}

/// Has `cargo sim` generate its tokio for a project, and returns the folder.
fn generate(repository: &Repository, folder: &Path, tokio: &Table) -> Result<PathBuf> {
    let simulator = repository.root.join("runtime/sim").display().to_string();
    let mut manifest = project(tokio.clone());
    manifest.extend(toml! {
        dev-dependencies = { async-sim = { path = simulator } }
        workspace = { metadata = { sim = { optimize = false } } }
    });
    write(folder, &manifest)?;
    let mut command = Command::new(cargo_sim(repository)?);
    // Any command generates it, and this one compiles next to nothing.
    command.args(["check", "--quiet", "--package=pin-project-lite"]).current_dir(folder);
    let target = folder.join("target");
    succeed(command.env("CARGO_TARGET_DIR", &target))?;
    let mut entries = fs::read_dir(target.join("sim/swap"))?.flatten();
    let package = entries.find(|entry| entry.file_name().to_string_lossy().starts_with("tokio-"));
    Ok(package.context("cargo sim generated no tokio")?.path())
}

fn describe(
    repository: &Repository,
    folder: &Path,
    source: &Table,
    features: &str,
    crates: &[&str],
) -> Result<Listing> {
    let features: Vec<_> = features.split('+').filter(|name| !name.is_empty()).collect();
    let mut tokio = source.clone();
    tokio.extend(toml!(features = features));
    write(folder, &project(tokio))?;

    let target = repository.scratch.join("api/build");
    let cargo = |verb| {
        let mut command = Command::new(env!("CARGO"));
        command.args([verb, "--quiet"]).current_dir(folder);
        command.env("CARGO_TARGET_DIR", &target).env("RUSTC_BOOTSTRAP", "1");
        command
    };
    if source.contains_key("path") {
        // Rustdoc does not look inside functions.
        succeed(&mut cargo("check"))?;
    }
    let mut command = cargo("doc");
    command.arg("--no-deps").args(crates.iter().map(|name| format!("--package={name}")));
    command.env("RUSTDOCFLAGS", "-Zunstable-options --output-format=json --cap-lints=allow");
    // Both sides write tokio.json, and cargo would take either for up to date.
    _ = fs::remove_file(target.join("doc/tokio.json"));
    succeed(&mut command)?;

    let read =
        |name: &&str| Crate::read(&target.join(format!("doc/{}.json", name.replace('-', "_"))));
    Ok(listing::of(&crates.iter().map(read).collect::<Result<Vec<_>>>()?))
}

fn project(tokio: Table) -> Table {
    toml! {
        workspace = {}
        package = { name = "uses-tokio", edition = "2024" }
        lib = { path = "lib.rs" }
        profile = { dev = { debug = false, incremental = false } }
        dependencies = { tokio = tokio }
    }
}

fn write(folder: &Path, manifest: &Table) -> Result<()> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join("lib.rs"), "")?;
    Ok(fs::write(folder.join("Cargo.toml"), manifest.to_string())?)
}

fn succeed(command: &mut Command) -> Result<()> {
    ensure!(command.status()?.success(), "{command:?} failed");
    Ok(())
}
