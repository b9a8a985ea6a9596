//! The project's own copy of the simulator, and the tokio versions that it supports.

use cargo_metadata::Package;
use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::semver::Version;
use serde::Deserialize;

use super::graph::Graph;
use crate::error::{Error, Result};

/// The rules by which an overlay is laid over tokio. They change with this number.
const OVERLAY_FORMAT: u32 = 2;

pub struct Simulator<'a> {
    /// `sim-tokio`, which carries the overlay and links the models.
    pub shim: &'a Package,
    /// `sim-harness`, to which the overlay hands tokio's attributes.
    harness: &'a Package,
    support: Support,
}

/// `[package.metadata.swap]` of `sim-tokio`. It lives there because this program and the
/// simulator are installed separately.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Support {
    overlay_format: u32,
    oldest_tokio: Version,
    newest_tokio: Version,
}

impl<'a> Simulator<'a> {
    pub fn find(graph: &'a Graph) -> Result<Self> {
        let only = |name| match graph.named(name).collect::<Vec<_>>()[..] {
            [] => Err(Error::NoSimulator { root: graph.metadata.workspace_root.clone() }),
            [package] => Ok(package),
            _ => Err(Error::SeveralSimulators(ids(graph.named("async-sim")))),
        };
        let (shim, harness) = (only("sim-tokio")?, only("sim-harness")?);
        let linked = graph.linked_into([harness].into_iter());
        for probes in
            graph.named("sim-probes").filter(|it| linked.iter().all(|own| own.id != it.id))
        {
            eprintln!(
                "warning: the simulator does not see the probes of {}, so no `always!` there is \
                 checked\nhelp: take `sim-probes` and `async-sim` from one source, at one version",
                probes.id
            );
        }
        match Support::deserialize(&shim.metadata["swap"]) {
            Ok(support) if support.overlay_format == OVERLAY_FORMAT => {
                Ok(Self { shim, harness, support })
            }
            _ => Err(Error::MismatchedSimulator { simulator: shim.version.clone() }),
        }
    }

    /// What the overlay uses.
    pub fn packages(&self) -> [&'a Package; 2] {
        [self.shim, self.harness]
    }

    pub fn overlay(&self) -> Utf8PathBuf {
        self.shim.manifest_path.with_file_name("overlay")
    }

    /// The tokio to replace, if the project has one.
    pub fn supported_tokio(&self, graph: &'a Graph) -> Result<Option<&'a Package>> {
        let Support { oldest_tokio: oldest, newest_tokio: newest, .. } = &self.support;
        let is_unsupported = |version: &Version| version < oldest || version.major != 1;
        for tokio in graph.named("tokio").filter(|tokio| is_unsupported(&tokio.version)) {
            let found = tokio.version.clone();
            if found.major == 1 || graph.is_direct_dependency(tokio) {
                return Err(Error::UnsupportedTokio { found, oldest: oldest.clone() });
            }
            eprintln!("warning: a dependency uses tokio {found}, which is not replaced");
        }
        let tokio = match graph.tokios().collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [tokio] => tokio,
            _ => return Err(Error::SeveralTokios(ids(graph.tokios()))),
        };
        if tokio.version.minor > newest.minor {
            eprintln!(
                "warning: tokio {} is newer than {newest}, the newest that async-sim {} was tested \
                 with\nhelp: if it does not build, run `cargo update tokio --precise {newest}`",
                tokio.version, self.shim.version
            );
        }
        Ok(Some(tokio))
    }
}

fn ids<'a>(packages: impl Iterator<Item = &'a Package>) -> Vec<String> {
    packages.map(|package| package.id.to_string()).collect()
}
