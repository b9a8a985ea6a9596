//! Manifests for the generated packages.
//!
//! They are written from what cargo reports of tokio, not from its `Cargo.toml`, which in a fork
//! may lean on a workspace.

use cargo_metadata::{Dependency, DependencyKind, Package, Source};
use toml::{Table, Value};

/// The package that holds unchanged tokio, for build scripts and procedural macros.
pub const PLAIN: &str = "tokio-unsimulated";

/// Where a package that is not on a path comes from.
pub enum Origin<'a> {
    CratesIo,
    Registry { index: &'a str },
    Git { url: &'a str, query: &'a str },
}

impl<'a> Origin<'a> {
    pub fn of(source: &'a Source) -> Self {
        if source.is_crates_io() {
            return Self::CratesIo;
        }
        let Some(git) = source.repr.strip_prefix("git+") else {
            let index = source.repr.strip_prefix("registry+").unwrap_or(&source.repr);
            return Self::Registry { index };
        };
        let without_commit = git.rsplit_once('#').map_or(git, |(rest, _)| rest);
        let (url, query) = without_commit.split_once('?').unwrap_or((without_commit, ""));
        Self::Git { url, query }
    }

    /// Its name under `[patch]`.
    pub fn patch_key(&self) -> &'a str {
        match self {
            Self::CratesIo => "crates-io",
            Self::Registry { index: url } | Self::Git { url, .. } => url,
        }
    }

    /// The keys that make a dependency come from here.
    fn keys(&self) -> Table {
        match *self {
            Self::CratesIo => Table::new(),
            Self::Registry { index } => Table::from_iter([("registry-index".into(), index.into())]),
            // Cargo reports the name of a branch or tag as it is, not percent-encoded.
            Self::Git { url, query } => query
                .split_once('=')
                .map(|(kind, name)| (kind.into(), name.into()))
                .into_iter()
                .chain([("git".into(), url.into())])
                .collect(),
        }
    }
}

/// A package with the version, features and dependencies of the project's tokio.
pub struct Manifest(Table);

impl Manifest {
    pub fn like(tokio: &Package, name: &str) -> Self {
        let package = table([
            ("name", name.into()),
            ("version", tokio.version.to_string().into()),
            ("edition", tokio.edition.as_str().into()),
            ("publish", false.into()),
        ]);
        let features = tokio.features.iter().map(|(name, on)| (name.clone(), on.clone().into()));
        let mut manifest = Self(Table::from_iter([
            ("package".into(), package),
            ("features".into(), Value::Table(features.collect())),
        ]));
        for dependency in tokio.dependencies.iter().filter(|it| it.kind == DependencyKind::Normal) {
            let name = dependency.rename.as_ref().unwrap_or(&dependency.name);
            let section = match &dependency.target {
                Some(platform) => {
                    manifest.section(&["target", &platform.to_string(), "dependencies"])
                }
                None => manifest.section(&["dependencies"]),
            };
            section.insert(name.clone(), declaration(dependency).into());
        }
        manifest
    }

    /// Depends on the very copy of `package` that the project has, as `name`.
    pub fn depend_on(&mut self, name: &str, package: &Package, features: &[&str]) {
        let mut keys = match (&package.source, package.manifest_path.parent()) {
            (Some(source), _) => Origin::of(source).keys(),
            (None, folder) => {
                folder.map(|it| ("path".into(), it.as_str().into())).into_iter().collect()
            }
        };
        keys.insert("version".into(), format!("={}", package.version).into());
        keys.insert("package".into(), package.name.as_str().into());
        keys.insert("default-features".into(), false.into());
        keys.insert("features".into(), features.to_vec().into());
        self.section(&["dependencies"]).insert(name.into(), keys.into());
    }

    /// Depends on [`PLAIN`], in the folder of that name, with the same features on.
    pub fn depend_on_plain(&mut self) {
        let keys = table([("path", PLAIN.into()), ("default-features", false.into())]);
        self.section(&["dependencies"]).insert(PLAIN.into(), keys);
        for (name, enabled) in self.section(&["features"]) {
            if let Value::Array(enabled) = enabled {
                enabled.push(format!("{PLAIN}/{name}").into());
            }
        }
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.0.to_string().into_bytes()
    }

    fn section(&mut self, path: &[&str]) -> &mut Table {
        path.iter().fold(&mut self.0, |parent, name| {
            let child = parent.entry(*name).or_insert_with(|| Table::new().into());
            child.as_table_mut().expect("sections are tables")
        })
    }
}

fn declaration(dependency: &Dependency) -> Table {
    let mut keys = dependency.source.as_ref().map_or_else(Table::new, |it| Origin::of(it).keys());
    keys.extend(dependency.path.iter().map(|path| ("path".into(), path.as_str().into())));
    keys.extend([
        ("package".into(), dependency.name.as_str().into()),
        ("version".into(), dependency.req.to_string().into()),
        ("optional".into(), dependency.optional.into()),
        ("default-features".into(), dependency.uses_default_features.into()),
        ("features".into(), dependency.features.clone().into()),
    ]);
    keys
}

pub fn table<const N: usize>(entries: [(&str, Value); N]) -> Value {
    Value::Table(entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(repr: &str) -> String {
        Origin::of(&Source { repr: repr.to_owned() }).keys().to_string()
    }

    #[test]
    fn a_source_becomes_the_keys_that_name_it() {
        assert_eq!(keys("registry+https://github.com/rust-lang/crates.io-index"), "");
        assert_eq!(keys("sparse+https://a.test/"), "registry-index = \"sparse+https://a.test/\"\n");
        assert_eq!(keys("registry+https://a.test/i"), "registry-index = \"https://a.test/i\"\n");
        assert_eq!(keys("git+file:///sim#0a1b"), "git = \"file:///sim\"\n");
        assert_eq!(
            keys("git+file:///sim?branch=fix/a+b#0a1b"),
            "branch = \"fix/a+b\"\ngit = \"file:///sim\"\n"
        );
    }
}
