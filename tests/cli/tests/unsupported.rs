//! The API that other platforms get must keep up with the real one.

use std::fs;
use std::path::Path;

use sim_cli_tests::repository;

/// Those of the public functions in and below `path`, without what does not matter to a caller.
fn signatures(path: &Path) -> Vec<String> {
    if path.is_dir() {
        let paths = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
        return paths
            .filter(|it| !it.ends_with("unsupported"))
            .flat_map(|it| signatures(&it))
            .collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let words =
        text.lines().filter(|line| !line.trim().starts_with("//")).flat_map(str::split_whitespace);
    let code = String::from_iter(words.filter(|word| *word != "mut")).replace("(mut", "(");
    let signature = |rest: &str| rest.split('{').next().unwrap().replace(',', "");
    code.split("pubfn").skip(1).map(signature).filter(|it| !it.starts_with("test<")).collect()
}

#[test]
fn every_public_function_is_there_too() {
    let sources = repository().join("runtime/sim/src");
    let (mut real, others) = (signatures(&sources), signatures(&sources.join("unsupported")));
    assert!(real.len() > 80, "{real:?}");
    real.retain(|signature| !others.contains(signature));
    assert!(real.is_empty(), "add these to runtime/sim/src/unsupported/functions.rs: {real:#?}");
}
