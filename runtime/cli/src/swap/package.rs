//! The generated package that stands in for tokio.
//!
//! Its sources are those of the project's tokio under `sim-tokio`'s overlay:
//!
//! - `overlay/<path>.rs` replaces or adds `src/<path>.rs`.
//! - `overlay/<path>.append.rs` is appended to `src/<path>.rs`, or becomes it if there is none.

use cargo_metadata::Package;
use cargo_metadata::camino::{Utf8Path, Utf8PathBuf};
use proc_macro2::TokenTree::{self, Group, Ident, Punct};
use proc_macro2::{Delimiter, LexError, TokenStream};

use super::generators::Generator;
use super::graph::Graph;
use super::manifest::{Manifest, PLAIN};
use super::simulator::Simulator;
use crate::error::{Error, Result};
use crate::files::{self, Tree};

/// Cargo silences the lints of a downloaded crate, but not those of a crate on a path.
const NO_LINTS: &str = "#![allow(warnings, unused, unexpected_cfgs, unsafe_code)] ";

/// With `--target`, cargo builds in `<triple>/<profile>/` what will run on the target, and in
/// `<profile>/` what runs during the build.
const BUILD_SCRIPT: &str = r#"#![allow(warnings)]
fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    let out_dir = std::path::PathBuf::from(std::env::var_os("OUT_DIR").unwrap());
    let build = out_dir.ancestors().find(|folder| folder.ends_with("build")).unwrap();
    if !build.ancestors().nth(2).unwrap().ends_with(std::env::var("TARGET").unwrap()) {
        println!("cargo:rustc-cfg=build_time");
    }
}
"#;

pub struct Replacement<'a> {
    pub tokio: &'a Package,
    pub simulator: &'a Simulator<'a>,
    pub generators: Vec<Generator<'a>>,
    pub folder: Utf8PathBuf,
    /// A patch reaches build scripts and procedural macros too, which need the real thing.
    pub plain_at_build_time: bool,
}

impl<'a> Replacement<'a> {
    pub fn new(
        parent: &Utf8Path,
        graph: &'a Graph,
        lockfile: &str,
        tokio: &'a Package,
        simulator: &'a Simulator<'a>,
    ) -> Self {
        let plain_at_build_time = graph.runs_at_build_time(tokio);
        let generators = Generator::all(graph, lockfile);
        let rands: Vec<_> = generators.iter().map(|generator| &generator.package.id).collect();
        let id = super::id((&tokio.id, &simulator.shim.id, rands, plain_at_build_time));
        let folder = parent.join(format!("tokio-{}-{id}", tokio.version));
        Self { tokio, simulator, generators, folder, plain_at_build_time }
    }

    pub fn is(&self, package: &Package) -> bool {
        let folder = package.manifest_path.parent();
        folder.and_then(Utf8Path::file_name) == self.folder.file_name()
    }

    pub fn write(&self) -> Result<()> {
        let stock = files::read_tree(&self.tokio.manifest_path.with_file_name("src"))?;
        let mut sources = overlaid(stock.clone(), files::read_tree(&self.simulator.overlay())?);
        let mut manifest = Manifest::like(self.tokio, "tokio");
        for package in self.simulator.packages() {
            manifest.depend_on(&package.name, package, &[]);
        }
        for generator in &self.generators {
            manifest.depend_on(&generator.name(), generator.package, generator.features);
        }
        if !self.generators.is_empty() {
            sources.insert("generators.rs".into(), Generator::source(&self.generators).into());
        }
        let mut package = Tree::new();
        if self.plain_at_build_time {
            manifest.depend_on_plain();
            let root = sources.entry("lib.rs".into()).or_default();
            *root = self.plain_or_simulated(root)?;
            let plain = with_sources(Manifest::like(self.tokio, PLAIN), stock);
            package.extend(under(PLAIN, plain));
            package.insert("build.rs".into(), BUILD_SCRIPT.into());
        }
        package.extend(with_sources(manifest, sources));
        files::write_tree(&self.folder, &package)
    }

    /// A crate root that is `simulated` for the target, and unchanged tokio during the build.
    fn plain_or_simulated(&self, simulated: &[u8]) -> Result<Vec<u8>> {
        let root = String::from_utf8_lossy(simulated).parse().map_err(|cause: LexError| {
            let path = self.tokio.manifest_path.with_file_name("src/lib.rs");
            Error::Parse { path, cause: cause.to_string() }
        })?;
        let items = items(root).into_iter().map(|item| match &item[..] {
            [Punct(_), Punct(_), Group(_)] => format!("{}\n", TokenStream::from_iter(item)),
            _ => format!("#[cfg(not(build_time))] {}\n", TokenStream::from_iter(item)),
        });
        let plain = format!("#[cfg(build_time)] pub use {}::*;\n", PLAIN.replace('-', "_"));
        Ok(items.chain([plain]).collect::<String>().into_bytes())
    }
}

/// The inner attributes and the items of a file. A parser would add seconds to the installation.
fn items(file: TokenStream) -> Vec<Vec<TokenTree>> {
    let (mut items, mut item, mut tokens) = (Vec::new(), Vec::new(), file.into_iter().peekable());
    while let Some(token) = tokens.next() {
        let is_last = match (&item[..], &token, tokens.peek()) {
            (_, _, None) => true,
            ([Punct(_), Punct(bang)], ..) => bang.as_char() == '!',
            (_, Punct(mark), _) => mark.as_char() == ';',
            (_, Group(group), _) if group.delimiter() != Delimiter::Brace => false,
            (_, Group(_), Some(Ident(next))) => next != "else" && next != "as",
            (_, Group(_), Some(Punct(next))) => next.as_char() == '#',
            _ => false,
        };
        item.push(token);
        if is_last {
            items.push(std::mem::take(&mut item));
        }
    }
    items
}

fn overlaid(mut sources: Tree, overlay: Tree) -> Tree {
    let mut additions = Vec::new();
    for (path, contents) in overlay {
        match path.as_str().strip_suffix(".append.rs") {
            Some(stem) => additions.push((Utf8PathBuf::from(format!("{stem}.rs")), contents)),
            None => _ = sources.insert(path, contents),
        }
    }
    for (path, contents) in additions {
        let file = sources.entry(path).or_default();
        file.push(b'\n');
        file.extend(contents);
    }
    sources
}

fn with_sources(manifest: Manifest, mut sources: Tree) -> Tree {
    // On the first line, so that every other keeps its number.
    sources.entry("lib.rs".into()).or_default().splice(..0, NO_LINTS.bytes());
    under("src", sources).chain([("Cargo.toml".into(), manifest.into_bytes())]).collect()
}

fn under(folder: &str, tree: Tree) -> impl Iterator<Item = (Utf8PathBuf, Vec<u8>)> {
    tree.into_iter().map(move |(path, file)| (Utf8Path::new(folder).join(path), file))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> Tree {
        files.iter().map(|(path, text)| (path.into(), text.as_bytes().to_vec())).collect()
    }

    #[test]
    fn a_file_is_cut_into_its_items() {
        let parts = [
            "#![allow(unused)]",
            "//! Of the crate.\n",
            "/// Of the module.\n#[macro_use] mod a;",
            "use a::{b, c};",
            "cfg_rt! { mod d; }",
            "#[inline] fn e() -> [u8; 1] { [0] }",
            "const F: u8 = if true { 1 } else { 2 } as u8;",
            "mod g {}",
        ];
        let expected = parts.map(|part| part.parse::<TokenStream>().unwrap().to_string());
        let found = items(parts.concat().parse().unwrap()).into_iter().map(TokenStream::from_iter);
        assert_eq!(Vec::from_iter(found.map(|item| item.to_string())), expected);
    }

    #[test]
    fn an_overlay_replaces_adds_and_appends() {
        let stock = tree(&[("a.rs", "a"), ("b/c.rs", "c"), ("d.rs", "d")]);
        let overlay =
            tree(&[("a.rs", "A"), ("b/c.append.rs", "+"), ("e.rs", "E"), ("f.append.rs", "+")]);
        let expected = tree(&[
            ("a.rs", "A"),
            ("b/c.rs", "c\n+"),
            ("d.rs", "d"),
            ("e.rs", "E"),
            ("f.rs", "\n+"),
        ]);
        assert_eq!(overlaid(stock, overlay), expected);
    }
}
