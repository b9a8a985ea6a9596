//! The project's copies of `rand`, whose generator on each thread is seeded only once.
//!
//! Left alone, it would give the same numbers after a branch as without. So the generated tokio
//! depends on those very copies, and has a function that makes them give others.

use cargo_metadata::Package;

use super::graph::Graph;
use super::lockfile::leads_to_tokio;

pub struct Generator<'a> {
    pub package: &'a Package,
    /// Those that give it the generator. The project has them on already.
    pub features: &'static [&'static str],
}

impl<'a> Generator<'a> {
    /// A copy that itself depends on tokio is left out, because cargo would refuse the cycle.
    pub fn all(graph: &'a Graph, lockfile: &str) -> Vec<Self> {
        let generator = |package: &'a Package| {
            let features: &[_] = match (package.version.major, package.version.minor) {
                (0, 8) => &["std", "std_rng"],
                (0, 9 | 10) => &["thread_rng"],
                _ => return None,
            };
            let is_on = features.iter().all(|feature| graph.has_feature(package, feature));
            let is_usable =
                is_on && !leads_to_tokio(lockfile, &format!("rand {}", package.version));
            is_usable.then_some(Self { package, features })
        };
        graph.named("rand").filter_map(generator).collect()
    }

    /// What the generated tokio calls it.
    pub fn name(&self) -> String {
        format!("rand_0_{}", self.package.version.minor)
    }

    /// The module that takes the place of the overlay's `generators.rs`.
    pub fn source(all: &[Self]) -> String {
        let statement = |it: &Self| match it.package.version.minor {
            // It cannot be told to reseed, so it skips ahead.
            8 => format!("for _ in 0..=bits >> 54 {{ {}::random::<u32>(); }}\n", it.name()),
            _ => format!("let _ = {}::rng().reseed();\n", it.name()),
        };
        format!(
            "pub(crate) fn reseed(bits: u64) {{\n{}}}\n",
            String::from_iter(all.iter().map(statement))
        )
    }
}
