//! Reads cargo's configuration, so that what `cargo sim` adds can fit with it.
//!
//! Cargo merges what `--config` gives into the user's tables key by key, and fails where they
//! disagree. A file that cannot be read is left for cargo to complain of.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cargo_metadata::cargo_platform::{Cfg, Platform};
use toml::{Table, Value};

use crate::args::CargoArgs;

/// Cargo refuses files that include one another. This only has to end.
const MAX_INCLUDE_DEPTH: usize = 8;

/// The most binding source first.
pub struct CargoConfig(Vec<Source>);

struct Source {
    table: Table,
    /// Where its relative paths start.
    root: PathBuf,
    /// It was given by `--config`, which outranks the environment.
    is_argument: bool,
}

impl CargoConfig {
    pub fn load(args: &CargoArgs) -> Self {
        let (mut config, here) = (Self(Vec::new()), env::current_dir().unwrap_or_default());
        for given in args.values("--config").collect::<Vec<_>>().into_iter().rev() {
            if here.join(given).is_file() {
                config.add_file(&here.join(given), true, 0);
            } else if let Ok(table) = given.parse() {
                config.0.push(Source { table, root: here.clone(), is_argument: true });
            }
        }
        let home = env::var_os("CARGO_HOME").map(|home| here.join(home));
        let home = home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        for folder in here.ancestors().map(|folder| folder.join(".cargo")).chain(home) {
            let mut files = ["config", "config.toml"].into_iter().map(|name| folder.join(name));
            if let Some(file) = files.find(|file| file.is_file()) {
                config.add_file(&file, false, 0);
            }
        }
        config
    }

    fn add_file(&mut self, path: &Path, is_argument: bool, depth: usize) {
        let Some(table) = read_table(path).filter(|_| depth < MAX_INCLUDE_DEPTH) else { return };
        let included = table.get("include").and_then(Value::as_array).cloned();
        let root = path.ancestors().nth(2).unwrap_or(path).to_owned();
        self.0.push(Source { table, root, is_argument });
        for entry in included.iter().flatten().rev() {
            if let Some(name) = entry.get("path").unwrap_or(entry).as_str() {
                self.add_file(&path.with_file_name(name), is_argument, depth + 1);
            }
        }
    }

    pub fn tables(&self) -> impl Iterator<Item = &Table> {
        self.0.iter().map(|source| &source.table)
    }

    /// The value of a key that no variable sets.
    pub fn written(&self, key: &[&str]) -> Option<&Value> {
        self.tables().find_map(|table| lookup(table, key))
    }

    /// The variable that sets `key`.
    pub fn variable(key: &[&str]) -> String {
        format!("CARGO_{}", key.join("_").to_uppercase().replace(['-', '.'], "_"))
    }

    /// The value in force, and where a path in it starts.
    fn value(&self, key: &[&str]) -> Option<(Value, PathBuf)> {
        let written = self.0.iter().find_map(|source| Some((lookup(&source.table, key)?, source)));
        match env::var(Self::variable(key)) {
            Ok(text) if written.is_none_or(|(_, source)| !source.is_argument) => {
                Some((text.into(), env::current_dir().ok()?))
            }
            _ => written.map(|(value, source)| (value.clone(), source.root.clone())),
        }
    }

    /// The program that `variable` names, or else `key` of `[build]`.
    pub fn program(&self, variable: &str, key: &str) -> Option<String> {
        let (value, root) = match env::var(variable) {
            Ok(text) => (text.into(), env::current_dir().ok()?),
            Err(_) => self.value(&["build", key])?,
        };
        value.as_str().filter(|name| !name.is_empty()).map(|name| located(name, &root))
    }

    /// The path that `key` names.
    pub fn path(&self, key: &[&str]) -> Option<PathBuf> {
        let (value, root) = self.value(key)?;
        Some(root.join(value.as_str()?))
    }

    /// The words of a string or of a list, and where paths among them start.
    fn words(&self, key: &[&str]) -> Option<(Vec<String>, PathBuf)> {
        let (value, root) = self.value(key)?;
        let words = match value {
            Value::String(text) => text.split_whitespace().map(str::to_owned).collect(),
            list => list.try_into().ok()?,
        };
        Some((words, root))
    }

    /// Whether anything is set that only a nightly cargo heeds.
    pub fn has_unstable(&self) -> bool {
        let is_unstable = |name: &[u8]| name.starts_with(b"CARGO_UNSTABLE_");
        self.written(&["unstable"]).is_some()
            || env::vars_os().any(|(name, _)| is_unstable(name.as_encoded_bytes()))
    }

    /// The targets that are named for the build, if any are.
    pub fn targets(&self, args: &CargoArgs) -> Vec<String> {
        match args.has("--target") {
            true => args.values("--target").map(str::to_owned).collect(),
            false => self.words(&["build", "target"]).unwrap_or_default().0,
        }
    }

    /// What cargo puts in front of a program that was built for `triple`.
    pub fn runner(&self, triple: &str) -> Vec<String> {
        let by_cfg = || {
            let mut names = self.tables().flat_map(|table| entries(table.get("target")));
            let (name, _) = names.find(|(name, target)| {
                name.starts_with("cfg(") && target.get("runner").is_some() && holds(name, triple)
            })?;
            self.words(&["target", name, "runner"])
        };
        let runner = self.words(&["target", triple, "runner"]).or_else(by_cfg);
        let (mut words, root) = runner.unwrap_or_default();
        if let Some(program) = words.first_mut() {
            *program = located(program, &root);
        }
        words
    }
}

/// A bare name is left to be looked for in `PATH`.
fn located(program: &str, root: &Path) -> String {
    if program.contains('/') {
        root.join(program).display().to_string()
    } else {
        program.to_owned()
    }
}

pub fn read_table(path: &Path) -> Option<Table> {
    fs::read_to_string(path).ok()?.parse().ok()
}

/// Those of `value`, if it is a table.
pub fn entries(value: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    value.and_then(Value::as_table).into_iter().flatten()
}

fn lookup<'a>(table: &'a Table, key: &[&str]) -> Option<&'a Value> {
    key[1..].iter().try_fold(table.get(key[0])?, |value, part| value.get(part))
}

/// Whether a `cfg(...)` is true of `triple`.
fn holds(condition: &str, triple: &str) -> bool {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let printed = rustc.args(["--print=cfg", "--target", triple]).output();
    let printed = printed.map(|output| output.stdout).unwrap_or_default();
    let facts: Vec<Cfg> = String::from_utf8_lossy(&printed).lines().flat_map(str::parse).collect();
    condition.parse::<Platform>().is_ok_and(|platform| platform.matches(triple, &facts))
}
