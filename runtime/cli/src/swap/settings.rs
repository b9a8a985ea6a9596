//! `[workspace.metadata.sim]`, or `[package.metadata.sim]` of the root package.

use std::env;

use cargo_metadata::Metadata;
use serde::Deserialize;
use sim_harness::parse;

use crate::error::{Error, Result};

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Settings {
    /// Whether the simulator is optimised even in a debug build.
    pub optimize: bool,
    /// Whether work is counted and threads are preempted. `SIM_INSTRUMENT` outranks it.
    pub instrument: bool,
    /// Whether to keep intermediate files with those of plain cargo, so that the crates which
    /// do not depend on tokio are compiled once for both.
    pub share_build_dir: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self { optimize: true, instrument: true, share_build_dir: false }
    }
}

impl Settings {
    pub fn of(workspace: &Metadata) -> Result<Self> {
        let written = Self::written(workspace)?;
        let text = env::var_os("SIM_INSTRUMENT").unwrap_or_default();
        let instrument = match text.to_string_lossy().trim() {
            "" => written.instrument,
            text => parse::switch(text).ok_or_else(|| Error::InstrumentSwitch(text.to_owned()))?,
        };
        Ok(Self { instrument, ..written })
    }

    fn written(workspace: &Metadata) -> Result<Self> {
        let manifest = workspace.workspace_root.join("Cargo.toml");
        let root = workspace.packages.iter().find(|package| package.manifest_path == manifest);
        let of_package = root.and_then(|package| package.metadata.get("sim"));
        let has_own = workspace.workspace_metadata.get("sim").is_some();
        for package in workspace.packages.iter().filter(|it| it.metadata.get("sim").is_some()) {
            if has_own || package.manifest_path != manifest {
                eprintln!(
                    "warning: [package.metadata.sim] in `{}` is ignored\n\
                     help: move it to [workspace.metadata.sim] in `{manifest}`",
                    package.manifest_path
                );
            }
        }
        let (table, value) = match (workspace.workspace_metadata.get("sim"), of_package) {
            (Some(value), _) => ("workspace", value),
            (None, Some(value)) => ("package", value),
            (None, None) => return Ok(Self::default()),
        };
        Self::deserialize(value).map_err(|cause| Error::Settings { table, manifest, cause })
    }
}
