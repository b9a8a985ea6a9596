//! No two top-level modules of a crate may import one another, however indirectly.
//!
//! The sources are read as tokens, so comments and strings do not count. Neither do unit tests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use cargo_metadata::MetadataCommand;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use sim_cli_tests::repository;

type Imports = BTreeMap<String, BTreeSet<String>>;

fn tokens(stream: TokenStream) -> Vec<TokenTree> {
    stream.into_iter().collect()
}

fn is(token: Option<&TokenTree>, text: &str) -> bool {
    token.is_some_and(|it| !matches!(it, TokenTree::Group(_)) && it.to_string() == text)
}

/// The first name of each path in `a`, `a::b` or `{a::b, c}`.
fn heads(token: &TokenTree) -> Vec<String> {
    let TokenTree::Group(group) = token else { return vec![token.to_string()] };
    let paths = tokens(group.stream());
    paths.split(|it| is(Some(it), ",")).filter_map(<[_]>::first).flat_map(heads).collect()
}

/// What `code`, which is `depth` modules down, names of the crate's root.
fn named(code: &[TokenTree], depth: usize, found: &mut BTreeSet<String>) {
    for (at, token) in code.iter().enumerate() {
        let before = |distance| code.get(at.checked_sub(distance)?);
        let supers = code[at..].iter().step_by(3).take_while(|it| is(Some(it), "super")).count();
        match token {
            TokenTree::Group(_) if is(before(2), "mod") && is(before(1), "tests") => {}
            TokenTree::Group(group) => {
                named(&tokens(group.stream()), depth + usize::from(is(before(2), "mod")), found);
            }
            _ if !is(code.get(at + 1), ":") => {}
            _ if is(Some(token), "crate") => {
                found.extend(code.get(at + 3).into_iter().flat_map(heads))
            }
            _ if supers == depth => {
                found.extend(code.get(at + 3 * supers).into_iter().flat_map(heads))
            }
            _ => {}
        }
    }
}

/// Every word in `code`.
fn words(code: &[TokenTree]) -> Vec<String> {
    let of = |token: &TokenTree| match token {
        TokenTree::Group(group) if group.delimiter() == Delimiter::Brace => {
            words(&tokens(group.stream()))
        }
        _ => vec![token.to_string()],
    };
    code.iter().flat_map(of).collect()
}

/// `files` are a crate's sources, by their paths from the folder of its `root`.
fn imports(root: &str, files: &[(PathBuf, String)]) -> Imports {
    let parse = |text: &str| tokens(text.parse().unwrap());
    let (root, mut imports) = (parse(root), Imports::new());
    for (path, text) in files {
        let path = path.with_extension("");
        let modules: Vec<_> = path.iter().filter(|name| *name != "mod").collect();
        let module = modules[0].to_str().unwrap();
        let is_declared = root.windows(2).any(|it| is(it.first(), "mod") && is(it.last(), module));
        if is_declared && !modules.iter().any(|name| *name == "tests") {
            named(&parse(text), modules.len(), imports.entry(module.to_owned()).or_default());
        }
    }
    // What the root re-exports stands for the module that it is from.
    let mut homes: BTreeMap<_, _> = imports.keys().map(|it| (it.clone(), it.clone())).collect();
    for statement in root.split(|token| is(Some(token), ";")) {
        let Some(start) = statement.iter().position(|token| is(Some(token), "use")) else {
            continue;
        };
        let mut path = words(&statement[start + 1..]);
        path.retain(|word| !["crate", "self", ":"].contains(&word.as_str()));
        if let Some((home, names)) = path.split_first().filter(|it| imports.contains_key(it.0)) {
            names.iter().for_each(|name| _ = homes.entry(name.clone()).or_insert(home.clone()));
        }
    }
    for (module, names) in &mut imports {
        *names = names
            .iter()
            .filter_map(|it| homes.get(it))
            .filter(|it| *it != module)
            .cloned()
            .collect();
    }
    imports
}

/// The shortest way from each module back to itself, where there is one.
fn circles(imports: &Imports) -> Vec<String> {
    let circle = |start: &String| {
        let (mut ways, mut seen, mut next) = (vec![(start, start.clone())], BTreeSet::new(), 0);
        while let Some((module, way)) = ways.get(next).cloned() {
            if imports[module].contains(start) {
                return Some(format!("{way} -> {start}"));
            }
            let new = imports[module].iter().filter(|it| seen.insert(*it));
            ways.extend(new.map(|it| (it, format!("{way} -> {it}"))));
            next += 1;
        }
        None
    };
    imports.keys().filter_map(circle).collect()
}

fn sources(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| if path.is_dir() { sources(&path) } else { vec![path] };
    paths.flat_map(within).filter(|path| path.extension().is_some_and(|it| it == "rs")).collect()
}

#[test]
fn no_crate_has_an_import_circle() {
    let workspaces = fs::read_dir(repository().join("tests")).unwrap().map(|it| it.unwrap().path());
    let workspaces = workspaces.filter(|folder| folder.join("Cargo.lock").exists());
    let (mut found, mut modules) = (Vec::new(), 0);
    for workspace in workspaces.chain([repository().to_owned()]) {
        let metadata = MetadataCommand::new().current_dir(workspace).no_deps().exec().unwrap();
        for target in metadata.packages.iter().flat_map(|package| &package.targets) {
            let (root, folder) = (&target.src_path, target.src_path.parent().unwrap());
            if ["lib.rs", "main.rs"].contains(&root.file_name().unwrap()) {
                let read = |path: PathBuf| {
                    (path.strip_prefix(folder).unwrap().into(), fs::read_to_string(path).unwrap())
                };
                let files: Vec<_> = sources(folder.as_ref()).into_iter().map(read).collect();
                let imports = imports(&fs::read_to_string(root).unwrap(), &files);
                modules += imports.len();
                found.extend(circles(&imports).iter().map(|circle| format!("{folder}: {circle}")));
            }
        }
    }
    assert!(modules > 100, "only {modules} modules were read");
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

#[test]
fn a_circle_is_found_however_it_is_spelled() {
    let find = |path: &str, text: &str| {
        let files = [("a.rs", "use crate::b::B;"), ("b/mod.rs", ""), (path, text)];
        let files = files.map(|(path, text)| (path.into(), text.to_owned()));
        circles(&imports("mod a; mod b; pub use a::{A, Other};", &files))
    };
    for (path, text) in [
        ("b/c.rs", "fn f() { crate::a::g() }"),
        ("b/c.rs", "use crate::{b::{x, y}, Other};"),
        ("b/c.rs", "use super::super::a;"),
        ("b/mod.rs", "use super::A;"),
        ("b/mod.rs", "macro_rules! m { () => { $crate::a::g() } }"),
    ] {
        assert_eq!(find(path, text), ["a -> b -> a", "b -> a -> b"], "{text}");
    }
    let harmless = "use super::a; /** [`crate::A`] */ pub(crate) mod tests { use crate::a; }";
    assert_eq!(find("b/c.rs", harmless), [""; 0]);
}
