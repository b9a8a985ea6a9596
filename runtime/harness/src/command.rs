//! The command that runs one test again, built the way it was built this time.

use std::collections::BTreeSet;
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

/// What gives a command the variables that a run has `read`, as the board has them.
pub(crate) fn environment(read: &[u8]) -> String {
    let entries = read.split(|&byte| byte == 0).map(String::from_utf8_lossy);
    let (mut line, mut for_env, mut unset) = (String::new(), String::new(), String::new());
    let mut sorted = BTreeSet::new();
    sorted.extend(entries.filter(|entry| !entry.is_empty()));
    for entry in sorted {
        let name = entry.split('=').next().unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && name.starts_with(|c: char| !c.is_ascii_digit());
        match entry.split_once('=') {
            // People put these in front of the line, to see more of the failure.
            _ if name.ends_with("_BACKTRACE") => {}
            None if name == "RUST_LOG" => {}
            // Every runtime looks for one, so it would be in every line.
            None if name.starts_with("TOKIO_UNSTABLE_") => {}
            None => unset += &format!("-u {} ", quote(name)),
            Some((_, value)) if is_secret(name, value) && !is_plain => {}
            Some((_, value)) if is_secret(name, value) => {
                line += &format!("{name}=\"${{{name}?}}\" ")
            }
            Some((_, value)) if is_plain => line += &format!("{name}={} ", quote(value)),
            Some(_) => for_env += &format!("{} ", quote(&*entry)),
        }
    }
    if unset.is_empty() && for_env.is_empty() {
        line
    } else {
        format!("{line}env {unset}{for_env}")
    }
}

/// A report ends up in logs that many can read. A URL may have a password in it.
fn is_secret(name: &str, value: &str) -> bool {
    let words = ["AUTH", "CREDENTIAL", "KEY", "PASS", "PRIVATE", "SECRET", "TOKEN"];
    words.iter().any(|word| name.to_uppercase().contains(word))
        || value.contains("://") && value.contains('@')
}

pub(crate) fn executable() -> PathBuf {
    env::current_exe().unwrap_or_else(|_| env::args_os().next().unwrap_or_default().into())
}

/// `sim/<name>` in the target directory that the binary is in. Cargo tags that as a cache, and the
/// folder of a `--target` within it too.
pub(crate) fn output_folder(name: &str) -> PathBuf {
    let executable = executable();
    let is_target = |folder: &&Path| folder.join(".rustc_info.json").exists();
    let is_cache = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let folders = || executable.ancestors();
    match folders().filter(is_target).last().or_else(|| folders().find(is_cache)) {
        Some(target) => target.join("sim").join(name),
        None => env::temp_dir().join(format!("sim-{name}")),
    }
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
    fn variables_are_repeated_but_for_secrets() {
        let read = b"MODE=a b\0API_TOKEN=x\0DB=pg://me:x@db\0GONE\0a.b=1\0RUST_LOG\0GONE\0\
            TOKIO_UNSTABLE_X\0";
        let line = r#"API_TOKEN="${API_TOKEN?}" DB="${DB?}" MODE='a b' env -u GONE 'a.b=1' "#;
        assert_eq!((environment(read).as_str(), environment(b"").as_str()), (line, ""));
    }

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        let words = ["a::b", "it's $(here)", "my[-_]test", "größe", ""];
        assert_eq!(shlex::split(&join(words)).unwrap(), words);
    }
}
