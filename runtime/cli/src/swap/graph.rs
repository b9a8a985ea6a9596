//! Questions about a project's resolved dependencies.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::{DependencyKind, Metadata, Node, NodeDep, Package, PackageId, Source, Target};

use crate::args::CargoArgs;
use crate::error::{Error, Result};

pub struct Graph {
    pub metadata: Metadata,
    nodes: BTreeMap<PackageId, Node>,
}

impl Graph {
    pub fn new(mut metadata: Metadata) -> Self {
        let nodes = metadata.resolve.take().into_iter().flat_map(|resolve| resolve.nodes);
        Self { nodes: nodes.map(|node| (node.id.clone(), node)).collect(), metadata }
    }

    pub fn has_feature(&self, package: &Package, feature: &str) -> bool {
        self.nodes.get(&package.id).is_some_and(|it| it.features.iter().any(|on| **on == feature))
    }

    fn edges(&self, from: &PackageId) -> &[NodeDep] {
        self.nodes.get(from).map_or(&[], |node| &node.deps)
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Package> {
        self.metadata.packages.iter().filter(move |package| package.name == name)
    }

    /// Every copy of tokio 1.
    pub fn tokios(&self) -> impl Iterator<Item = &Package> {
        self.named("tokio").filter(|tokio| tokio.version.major == 1)
    }

    /// Whether a member of the workspace depends on `package` itself.
    pub fn is_direct_dependency(&self, package: &Package) -> bool {
        let members = self.metadata.workspace_members.iter();
        members.flat_map(|id| self.edges(id)).any(|edge| edge.pkg == package.id)
    }

    /// Where the dependents of `tokio` ask for it, which a patch may have redirected.
    pub fn declared_sources(&self, tokio: &Package) -> Result<Vec<&Source>> {
        let mut sources = Vec::new();
        for dependent in &self.metadata.packages {
            let edges = self.edges(&dependent.id).iter();
            let kinds: Vec<_> = edges
                .filter(|edge| edge.pkg == tokio.id)
                .flat_map(|edge| &edge.dep_kinds)
                .collect();
            for declared in &dependent.dependencies {
                if declared.name == "tokio" && kinds.iter().any(|used| used.kind == declared.kind) {
                    let by_path = || Error::TokioByPath { dependent: dependent.name.to_string() };
                    sources.push(declared.source.as_ref().ok_or_else(by_path)?);
                }
            }
        }
        Ok(sources)
    }

    /// Whether a build script or a procedural macro links `package`.
    pub fn runs_at_build_time(&self, package: &Package) -> bool {
        let packages = || self.metadata.packages.iter();
        let scripts = packages().flat_map(|owner| self.dependencies(owner, DependencyKind::Build));
        let macros = packages().filter(|package| is_macro(package));
        self.linked_into(scripts.chain(macros)).iter().any(|linked| linked.id == package.id)
    }

    /// `roots` and every library that they link.
    pub fn linked_into<'a>(&'a self, roots: impl Iterator<Item = &'a Package>) -> Vec<&'a Package> {
        let mut waiting: Vec<_> = roots.collect();
        let mut seen = BTreeSet::new();
        let mut found = Vec::new();
        while let Some(package) = waiting.pop() {
            if seen.insert(&package.id) {
                found.push(package);
                let dependencies = self.dependencies(package, DependencyKind::Normal);
                waiting.extend(dependencies.filter(|package| !is_macro(package)));
            }
        }
        found
    }

    /// Refuses to run a program that the swap cannot reach. Cargo complains if `args` do not
    /// choose exactly one.
    pub fn check_program_uses_tokio(&self, args: &CargoArgs) -> Result<()> {
        let mut packages = match args.value("--package") {
            Some(spec) => self.metadata.packages.iter().filter(|it| names(spec, it)).collect(),
            None => self.metadata.workspace_default_packages(),
        };
        let defaults: Vec<_> = packages.iter().filter_map(|it| it.default_run.as_deref()).collect();
        let default = defaults.first().copied().filter(|_| defaults.len() == 1);
        let is_chosen = |target: &Target| match (args.value("--example"), args.value("--bin")) {
            (Some(name), _) => target.is_example() && target.name == name,
            (None, name) => target.is_bin() && name.or(default).is_none_or(|it| target.name == it),
        };
        packages.retain(|package| package.targets.iter().any(is_chosen));
        let [package] = packages[..] else { return Ok(()) };
        let of_examples = self.dependencies(package, DependencyKind::Development);
        let of_examples = of_examples.filter(|it| args.has("--example") && !is_macro(it));
        match self.linked_into(of_examples.chain([package])).iter().any(|it| it.name == "tokio") {
            true => Ok(()),
            false => Err(Error::NothingToSimulate(package.name.to_string())),
        }
    }

    /// The workspace's crates, as symbols name them. Those cannot tell a test or a program from a
    /// dependency of the same name, so such a one is left out.
    pub fn own_crates(&self) -> BTreeSet<String> {
        let name = |target: &Target| target.name.replace('-', "_");
        let is_library = |it: &&Target| {
            !(it.is_bin()
                || it.is_test()
                || it.is_example()
                || it.is_bench()
                || it.is_custom_build())
        };
        let targets = |is_own| {
            let is_member = |it: &Package| self.metadata.workspace_members.contains(&it.id);
            let packages = self.metadata.packages.iter().filter(move |it| is_member(it) == is_own);
            packages.flat_map(|package| &package.targets)
        };
        let mut taken = BTreeSet::from(["alloc", "core", "std"].map(str::to_owned));
        taken.extend(targets(false).filter(is_library).map(name));
        targets(true).filter(|it| is_library(it) || !taken.contains(&name(it))).map(name).collect()
    }

    fn dependencies(&self, of: &Package, kind: DependencyKind) -> impl Iterator<Item = &Package> {
        let edges = self.edges(&of.id).iter();
        edges
            .filter(move |edge| edge.dep_kinds.iter().any(|used| used.kind == kind))
            .map(|edge| &self.metadata[&edge.pkg])
    }
}

/// Whether a package id specification, such as `libc`, `libc@0.2` or a URL, can mean `package`.
pub fn names(spec: &str, package: &Package) -> bool {
    let (url, fragment) = spec.rsplit_once('#').unwrap_or(("", spec));
    let (name, version) = match fragment.rsplit_once('/') {
        Some((_, name)) => (name, ""),
        None if !url.is_empty() && fragment.starts_with(char::is_numeric) => {
            (url.rsplit('/').next().unwrap_or(url), fragment)
        }
        None => fragment.split_once(['@', ':']).unwrap_or((fragment, "")),
    };
    let rest = package.version.to_string().strip_prefix(version).map(str::to_owned);
    package.name == name
        && rest.is_some_and(|rest| version.is_empty() || !rest.starts_with(char::is_numeric))
}

fn is_macro(package: &Package) -> bool {
    package.targets.iter().any(|target| target.is_proc_macro())
}
