//! The lockfile of a swapped build: the project's own, with tokio's entry changed.
//!
//! It is derived afresh on every run, so it cannot fall behind, and it is complete, so cargo
//! neither asks the network nor moves any other crate to another version.

use std::env;

use cargo_metadata::camino::{Utf8Path, Utf8PathBuf};
use tempfile::TempDir;
use toml::{Table, Value};

use super::manifest::PLAIN;
use super::package::Replacement;
use crate::error::{Error, Result};
use crate::files;

/// The name that cargo insists on.
const LOCKFILE: &str = "Cargo.lock";
/// The project's lockfile when we last saw it.
const SEEN: &str = "seen.lock";
/// That one as cargo completed it. They differ if the project's is missing or out of date.
const RESOLVED: &str = "resolved.lock";

pub struct Lockfiles {
    /// The text of the project's own; empty if there is none.
    project: String,
    folder: Utf8PathBuf,
}

/// A lockfile that cargo may change at will, and that is gone when this is dropped.
pub struct Scratch {
    path: Utf8PathBuf,
    _folder: TempDir,
}

impl Lockfiles {
    pub fn new(project: &Utf8Path, folder: &Utf8Path) -> Result<Self> {
        let project = files::read(project)?.unwrap_or_default();
        Ok(Self { project, folder: folder.to_owned() })
    }

    pub fn swapped(&self) -> Utf8PathBuf {
        self.folder.join(LOCKFILE)
    }

    /// The project's lockfile, with what cargo added to it last time if it has not changed since.
    pub fn scratch(&self, with_additions: bool) -> Result<Scratch> {
        let unchanged = files::read(&self.folder.join(SEEN))?.as_ref() == Some(&self.project);
        let resolved = files::read(&self.folder.join(RESOLVED))?;
        let text = resolved.as_ref().filter(|_| unchanged && with_additions);
        let text = text.unwrap_or(&self.project);

        let folder = TempDir::new().map_err(Error::io("make a folder in", env::temp_dir()))?;
        let path = Utf8PathBuf::from_path_buf(folder.path().join(LOCKFILE))
            .map_err(|path| Error::NotUnicode(path.into()))?;
        if !text.is_empty() {
            files::write(&path, text)?;
        }
        Ok(Scratch { path, _folder: folder })
    }

    pub fn save(&self, resolved: &str, replacement: Option<&Replacement>) -> Result<()> {
        let path = self.folder.join(RESOLVED);
        files::write(&path, resolved)?;
        files::write(&self.folder.join(SEEN), &self.project)?;
        let mut lockfile: Table = resolved
            .parse()
            .map_err(|cause: toml::de::Error| Error::Parse { path, cause: cause.to_string() })?;
        if let (Some(Value::Array(entries)), Some(with)) =
            (lockfile.get_mut("package"), replacement)
        {
            replace_tokio(entries, with);
        }
        files::write(&self.swapped(), lockfile.to_string())
    }
}

impl Scratch {
    pub fn path(&self) -> &Utf8Path {
        &self.path
    }

    pub fn read(&self) -> Result<String> {
        Ok(files::read(&self.path)?.unwrap_or_default())
    }
}

/// Whether `package`, a name and perhaps a version, depends on tokio on any platform at all.
pub fn leads_to_tokio(lockfile: &str, package: &str) -> bool {
    // `Lockfiles::save` reports one that cannot be parsed.
    let lockfile: Table = lockfile.parse().unwrap_or_default();
    let entries = lockfile.get("package").and_then(Value::as_array);
    let mut unseen: Vec<&Value> = entries.into_iter().flatten().collect();
    let mut pending = vec![package];
    while let Some(package) = pending.pop() {
        if package.split(' ').next() == Some("tokio") {
            return true;
        }
        let is_meant = |entry: &mut &Value| {
            let mut wanted = ["name", "version"].into_iter().zip(package.split(' '));
            wanted.all(|(key, word)| entry.get(key).and_then(Value::as_str) == Some(word))
        };
        for entry in unseen.extract_if(.., is_meant) {
            let dependencies = entry.get("dependencies").and_then(Value::as_array);
            pending.extend(dependencies.into_iter().flatten().filter_map(Value::as_str));
        }
    }
    false
}

fn replace_tokio(entries: &mut Vec<Value>, replacement: &Replacement) {
    let version = Value::from(replacement.tokio.version.to_string());
    let is_tokio = |entry: &&mut Table| {
        entry.get("name") == Some(&"tokio".into()) && entry.get("version") == Some(&version)
    };
    let Some(tokio) = entries.iter_mut().filter_map(Value::as_table_mut).find(is_tokio) else {
        return;
    };
    // A package on a path has neither.
    tokio.remove("source");
    tokio.remove("checksum");
    let mut plain = tokio.clone();
    plain.insert("name".into(), PLAIN.into());

    if let Some(Value::Array(dependencies)) = tokio.get_mut("dependencies") {
        dependencies.extend(replacement.simulator.packages().map(|it| it.name.as_str().into()));
        let versions = replacement.generators.iter().map(|it| &it.package.version);
        dependencies.extend(versions.map(|version| format!("rand {version}").into()));
        dependencies.extend(replacement.plain_at_build_time.then(|| PLAIN.into()));
    }
    entries.extend(replacement.plain_at_build_time.then(|| plain.into()));
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_version_with_a_path_leads_to_tokio() {
        let lockfile = r#"package = [
            { name = "rand", version = "0.8.5", dependencies = ["libc"] },
            { name = "rand", version = "0.9.5", dependencies = ["libc", "js-sys"] },
            { name = "js-sys", version = "0.3.108", dependencies = ["tokio"] },
            { name = "libc", version = "0.2.0" },
        ]"#;
        assert!(super::leads_to_tokio(lockfile, "rand 0.9.5"));
        assert!(!super::leads_to_tokio(lockfile, "rand 0.8.5"));
    }
}
