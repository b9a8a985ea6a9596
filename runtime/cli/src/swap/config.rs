//! The cargo configuration that brings the replacement into a build.

use toml::{Table, Value};

use super::Swap;
use super::graph::Graph;
use super::manifest::{Origin, table};
use super::package::Replacement;
use super::settings::Settings;
use super::simulator::Simulator;
use crate::error::Result;

pub fn render(
    swap: &Swap,
    graph: &Graph,
    simulator: &Simulator,
    replacement: Option<&Replacement>,
    settings: &Settings,
) -> Result<String> {
    let mut config = Table::new();
    let mut build = Table::new();
    if let Some(replacement) = replacement {
        config.insert("patch".into(), patches(graph, replacement)?.into());
        if replacement.plain_at_build_time {
            // Only with a target named does cargo build a crate twice, once for each side.
            build.insert("target".into(), swap.cargo.host().into());
        }
    }
    if settings.share_build_dir {
        let plain = swap.workspace.build_directory.as_ref();
        let plain = plain.unwrap_or(&swap.workspace.target_directory);
        build.insert("build-dir".into(), plain.as_str().into());
    }
    config.insert("build".into(), build.into());
    if settings.optimize {
        let packages = table([("package", optimized(graph, simulator).into())]);
        config.insert("profile".into(), table([("dev", packages)]));
    }
    Ok(config.to_string())
}

fn patches(graph: &Graph, replacement: &Replacement) -> Result<Table> {
    let patch = table([("tokio", table([("path", replacement.folder.as_str().into())]))]);
    let sources = graph.declared_sources(replacement.tokio)?.into_iter();
    Ok(sources.map(|source| (Origin::of(source).patch_key().to_owned(), patch.clone())).collect())
}

/// The simulator and what it is built from.
fn optimized(graph: &Graph, simulator: &Simulator) -> Table {
    let packages = graph.linked_into(simulator.packages().into_iter()).into_iter();
    let off = |check| (check, Value::from(false));
    let profile =
        || table([("opt-level", 3.into()), off("debug-assertions"), off("overflow-checks")]);
    packages.map(|package| (format!("{}@{}", package.name, package.version), profile())).collect()
}
