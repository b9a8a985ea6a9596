//! The command that runs one test again, built the way it was built this time.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::cargo::{self, CargoArgs, Verb};
use crate::libtest::Test;
use crate::spec::Origin;

/// `word` as a shell reads it back.
pub(crate) fn quote(word: impl AsRef<Path>) -> String {
    let word = word.as_ref().to_string_lossy();
    let quoted = shlex::Quoter::new().allow_nul(true).quote(&word);
    quoted.expect("only a NUL cannot be quoted").into_owned()
}

fn join(words: impl IntoIterator<Item = impl AsRef<Path>>) -> String {
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

/// The command for `test`. `swapped` is what `cargo sim` was called as, if it was.
pub(crate) fn for_test(origin: &Origin, test: &Test, swapped: Option<&str>) -> String {
    let mut filter = vec!["--exact", &test.name];
    if test.arguments.include_ignored {
        filter.push("--include-ignored");
    }
    match swapped.map(str::to_owned).or_else(parent_cargo) {
        Some(cargo) => format!("{cargo} {} -- {}", join(target(origin)), join(filter)),
        None => format!("{} {}", quote(executable()), join(filter)),
    }
}

/// The command for a program.
pub(crate) fn for_main(swapped: Option<&str>) -> String {
    let arguments = env::args_os().skip(1).map(PathBuf::from);
    swapped.map_or_else(|| join([executable()].into_iter().chain(arguments)), str::to_owned)
}

pub(crate) fn executable() -> PathBuf {
    env::current_exe().unwrap_or_else(|_| env::args_os().next().unwrap_or_default().into())
}

/// The options that select the test's target.
fn target(origin: &Origin) -> Vec<String> {
    let is_example = executable().parent().is_some_and(|folder| folder.ends_with("examples"));
    let is_bench = Path::new(origin.file).iter().any(|folder| folder == "benches");
    let (option, folder) = match origin.binary {
        _ if is_example => ("--example", "examples"),
        _ if origin.integration && is_bench => ("--bench", "benches"),
        _ if origin.integration => ("--test", "tests"),
        Some(binary) => return vec!["--bin".into(), binary.into()],
        None => return vec!["--lib".into()],
    };
    // The compiler sees a dash in a target's name as an underscore. Cargo takes a glob.
    let name = origin.crate_name();
    let path = Path::new(origin.package_dir.unwrap_or_default()).join(folder).join(name);
    let is_exact = path.with_extension("rs").exists() || path.join("main.rs").exists();
    vec![option.into(), if is_exact { name.into() } else { name.replace('_', "[-_]") }]
}

/// The cargo that started this process, less its choice of targets and tests.
fn parent_cargo() -> Option<String> {
    let process = PathBuf::from(format!("/proc/{}", parent_id()));
    let line = fs::read(process.join("cmdline")).ok()?;
    let words = line.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).to_owned());
    let words: Vec<OsString> = words.collect();
    let (program, words) = words.split_first()?;
    let (verb, subcommand): (_, &[_]) = match Path::new(program).file_name()?.to_str()? {
        "cargo" => (Verb::Test, &["test"]),
        "cargo-nextest" => (Verb::Nextest, &["nextest", "run"]),
        _ => return None,
    };
    let args = CargoArgs::parse(verb, words).ok()?;
    let directory = fs::read_link(process.join("cwd")).ok()?;
    let options = [args.paths(&directory), args.build_options(verb)].concat();
    Some([join(cargo::program()), join(subcommand), join(options)].join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        let words = ["a::b", "it's $(here)", "my[-_]test", "größe", ""];
        assert_eq!(shlex::split(&join(words)).unwrap(), words);
    }
}
