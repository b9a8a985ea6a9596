//! Questions about a project's resolved dependencies.

use std::collections::{BTreeMap, BTreeSet};

use cargo_metadata::{DependencyKind, Metadata, Node, NodeDep, Package, PackageId, Source};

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

    /// Refuses to run a program that the swap cannot reach. An unknown package is cargo's to
    /// complain of.
    pub fn check_program_uses_tokio(&self, selected: Option<&str>) -> Result<()> {
        let candidates = match selected {
            Some(name) => self.named(name).collect(),
            None => self.metadata.workspace_default_packages(),
        };
        let linked = self.linked_into(candidates.iter().copied());
        match candidates.first() {
            Some(package) if linked.iter().all(|linked| linked.name != "tokio") => {
                Err(Error::NothingToSimulate(package.name.to_string()))
            }
            _ => Ok(()),
        }
    }

    fn dependencies(&self, of: &Package, kind: DependencyKind) -> impl Iterator<Item = &Package> {
        let edges = self.edges(&of.id).iter();
        edges
            .filter(move |edge| edge.dep_kinds.iter().any(|used| used.kind == kind))
            .map(|edge| &self.metadata[&edge.pkg])
    }
}

fn is_macro(package: &Package) -> bool {
    package.targets.iter().any(|target| target.is_proc_macro())
}
