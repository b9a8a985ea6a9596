//! The cargo configuration that brings the replacement into a build.

use cargo_metadata::camino::Utf8Path;
use cargo_metadata::{Metadata, Package};
use toml::{Table, Value};

use super::graph::{Graph, names};
use super::manifest::{Origin, table};
use super::package::Replacement;
use super::settings::Settings;
use super::simulator::Simulator;
use crate::args::CargoArgs;
use crate::cargo::Cargo;
use crate::cargo_config::{entries, read_table};
use crate::error::Result;

/// What the user has told cargo, with which the additions must agree.
pub struct Project<'a> {
    cargo: &'a Cargo,
    workspace: &'a Metadata,
    target_dir: &'a Utf8Path,
    manifest: Table,
    names_a_target: bool,
}

impl<'a> Project<'a> {
    pub fn new(
        cargo: &'a Cargo,
        workspace: &'a Metadata,
        target_dir: &'a Utf8Path,
        args: &CargoArgs,
    ) -> Self {
        let manifest = read_table(workspace.workspace_root.join("Cargo.toml").as_ref());
        let names_a_target = !cargo.config.targets(args).is_empty();
        Self {
            cargo,
            workspace,
            target_dir,
            manifest: manifest.unwrap_or_default(),
            names_a_target,
        }
    }

    /// Whether a `[patch]` can bring the replacement in. If not, a `paths` override does, of which
    /// cargo warns.
    ///
    /// A patch changes the lockfile. It takes the place of the manifest's that has its name, but is
    /// merged with one in the configuration.
    pub fn can_be_patched(&self) -> bool {
        let is_a_path = |patch: &Value| entries(Some(patch)).map(|(key, _)| key).eq(["path"]);
        let mut configured = self.cargo.config.tables().flat_map(patches_of_tokio);
        self.cargo.can_redirect_lockfile()
            && patches_of_tokio(&self.manifest).all(|(name, _)| name == "tokio")
            && configured.all(|(_, patch)| is_a_path(patch))
    }

    pub fn render(
        &self,
        graph: &Graph,
        simulator: &Simulator,
        replacement: Option<&Replacement>,
        settings: &Settings,
        rustc_wrapper: Option<&Utf8Path>,
    ) -> Result<String> {
        let mut config = Table::new();
        let mut build = Table::new();
        if let Some(replacement) = replacement {
            let patches = patches(graph, replacement)?;
            match self.can_be_patched() {
                true => config.insert("patch".into(), patches.into()),
                false => config.insert("paths".into(), vec![replacement.folder.as_str()].into()),
            };
            if replacement.plain_at_build_time && !self.names_a_target {
                // Only with a target named does cargo build a crate twice, once for each side.
                build.insert("target".into(), self.cargo.host().into());
            }
        }
        let plain = self.workspace.build_directory.as_ref();
        let plain = plain.unwrap_or(&self.workspace.target_directory);
        // Unset, it would be the user's own. Cargo takes a brace for the start of a variable.
        let folder = if settings.share_build_dir { plain } else { self.target_dir };
        if !folder.as_str().contains(['{', '}']) {
            build.insert("build-dir".into(), folder.as_str().into());
        }
        build.extend(rustc_wrapper.map(|path| ("rustc-wrapper".into(), path.as_str().into())));
        config.insert("build".into(), build.into());
        if settings.optimize {
            let packages = graph.linked_into(simulator.packages().into_iter()).into_iter();
            let packages: Table = packages.filter_map(|package| self.optimized(package)).collect();
            config
                .insert("profile".into(), table([("dev", table([("package", packages.into())]))]));
        }
        Ok(config.to_string())
    }

    /// The override that optimises `package`, as far as the user's own leave that open. Cargo
    /// refuses two spellings of one package, so it takes theirs.
    fn optimized(&self, package: &Package) -> Option<(String, Value)> {
        let tables = self.cargo.config.tables().chain([&self.manifest]);
        let profiles = tables.flat_map(|table| entries(table.get("profile")));
        // These never inherit from `dev`.
        let profiles = profiles.filter(|(name, _)| !["release", "bench"].contains(&name.as_str()));
        let overrides = profiles.flat_map(|(_, profile)| entries(profile.get("package")));
        let theirs: Vec<_> = overrides.filter(|(spec, _)| names(spec, package)).collect();
        let exact = format!("{}@{}", package.name, package.version);
        let spec = theirs.first().map_or(&exact, |(spec, _)| spec);
        let ours = [
            ("opt-level", Value::from(3)),
            ("debug-assertions", false.into()),
            ("overflow-checks", false.into()),
            // Nobody edits or steps through these, and both slow their build.
            ("debug", false.into()),
            ("incremental", false.into()),
        ];
        let open =
            ours.into_iter().filter(|(key, _)| theirs.iter().all(|it| it.1.get(key).is_none()));
        let profile: Table = open.map(|(key, value)| (key.to_owned(), value)).collect();
        theirs.iter().all(|(other, _)| *other == spec).then(|| (spec.clone(), profile.into()))
    }
}

fn patches_of_tokio(table: &Table) -> impl Iterator<Item = (&String, &Value)> {
    let patches = entries(table.get("patch")).flat_map(|(_, source)| entries(Some(source)));
    patches
        .filter(|(name, it)| it.get("package").and_then(Value::as_str).unwrap_or(name) == "tokio")
}

fn patches(graph: &Graph, replacement: &Replacement) -> Result<Table> {
    let patch = table([("tokio", table([("path", replacement.folder.as_str().into())]))]);
    let sources = graph.declared_sources(replacement.tokio)?.into_iter();
    Ok(sources.map(|source| (Origin::of(source).patch_key().to_owned(), patch.clone())).collect())
}
