//! A copy of a published crate, set up as a user would set it up for `cargo sim`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use cargo_metadata::semver::Version;
use cargo_metadata::{MetadataCommand, Package};
use toml::{Table, Value, toml};

use crate::Repository;
use crate::suite::Suite;

#[derive(PartialEq)]
pub enum Target {
    Library,
    File { name: String, required_features: Vec<String> },
}

impl Target {
    pub fn of(target: &cargo_metadata::Target) -> Option<Self> {
        if target.is_test() {
            let required_features = target.required_features.clone();
            return Some(Self::File { name: target.name.clone(), required_features });
        }
        (target.is_lib() && target.test).then_some(Self::Library)
    }

    pub fn label(&self) -> &str {
        match self {
            Self::Library => "lib",
            Self::File { name, .. } => name,
        }
    }
}

pub struct Checkout {
    pub folder: PathBuf,
    pub version: Version,
}

impl Checkout {
    pub fn new(repository: &Repository, suite: &Suite) -> Result<Self> {
        let package = download(repository, suite)?;
        let folder = repository.scratch.join(format!("{}-{}", package.name, package.version));
        if !folder.exists() {
            let source = package.manifest_path.parent().context("a manifest has a folder")?;
            let copied = Command::new("cp").arg("-R").arg(source).arg(&folder).status()?;
            ensure!(copied.success(), "cannot copy {source}");
            // Our versions, so that the suites share most of what they compile.
            fs::copy(repository.root.join("Cargo.lock"), folder.join("Cargo.lock"))?;
        }
        let mut manifest: Table = fs::read_to_string(&package.manifest_path)?.parse()?;
        if package.name == "tokio" {
            keep_only_the_tests(&mut manifest, &package, &folder)?;
        }
        add_simulator(&mut manifest, repository)?;
        fs::write(folder.join("Cargo.toml"), manifest.to_string())?;
        Ok(Self { folder, version: package.version })
    }

    /// The library and the test files, but for those that the suite or `only` leave out.
    pub fn targets(&self, suite: &Suite, only: &[String]) -> Result<Vec<Target>> {
        let metadata = MetadataCommand::new().current_dir(&self.folder).no_deps().exec()?;
        let targets = metadata.packages.iter().flat_map(|package| &package.targets);
        let starts = |target: &Target, list: &[String]| {
            list.iter().any(|start| target.label().starts_with(start))
        };
        Ok(targets
            .filter_map(Target::of)
            .filter(|target| {
                !starts(target, &suite.skip) && (only.is_empty() || starts(target, only))
            })
            .collect())
    }
}

/// Has cargo download the crate, by way of a project that depends on nothing else.
fn download(repository: &Repository, suite: &Suite) -> Result<Package> {
    let folder = repository.scratch.join("download").join(&suite.name);
    let version = suite.version.as_ref().map_or("*".to_owned(), |version| format!("={version}"));
    let name = suite.name.as_str();
    let manifest = toml! {
        workspace = {}
        package = { name = "download-one-crate", edition = "2024" }
        lib = { path = "lib.rs" }
        dependencies = { wanted = { package = name, version = version, default-features = false } }
    };
    fs::create_dir_all(&folder)?;
    fs::write(folder.join("Cargo.toml"), manifest.to_string())?;
    let metadata = MetadataCommand::new().current_dir(&folder).exec()?;
    let copies = metadata.packages.into_iter().filter(|package| package.name == name);
    copies.max_by_key(|package| package.version.clone()).context("cargo did not download it")
}

/// A package cannot be swapped out of its own tests. So tokio's become a package of their own,
/// whose features turn on those of the tokio that it depends on.
fn keep_only_the_tests(manifest: &mut Table, tokio: &Package, folder: &Path) -> Result<()> {
    manifest.remove("lib");
    if folder.join("src").exists() {
        fs::remove_dir_all(folder.join("src"))?;
    }
    section(manifest, "package")?.insert("name".into(), "tokio-suite".into());
    let version = format!("={}", tokio.version);
    section(manifest, "dependencies")?.insert("tokio".into(), version.into());
    for (name, enabled) in section(manifest, "features")? {
        let enabled = enabled.as_array_mut().context("a feature is a list")?;
        enabled.push(format!("tokio/{name}").into());
    }
    Ok(())
}

fn add_simulator(manifest: &mut Table, repository: &Repository) -> Result<()> {
    let path = repository.root.join("runtime/sim").display().to_string();
    section(manifest, "dev-dependencies")?.insert("async-sim".into(), toml!(path = path).into());
    manifest.extend(toml! {
        workspace = { metadata = { sim = { optimize = false, share-build-dir = true } } }
        profile = { dev = { debug = false, incremental = false } }
    });
    Ok(())
}

fn section<'a>(manifest: &'a mut Table, name: &str) -> Result<&'a mut Table> {
    let value = manifest.entry(name).or_insert_with(|| Value::Table(Table::new()));
    value.as_table_mut().with_context(|| format!("`{name}` is not a table"))
}
