//! The command that runs one test again, built the way it was built this time.
//!
//! Features and the profile decide the binary, and with it every address, so they are kept. So is
//! the choice of packages, because cargo unifies features over it.

use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::libtest::Test;
use crate::spec::Origin;

/// Cargo's options that bear on the build, and whether each takes a value.
const BUILD_OPTIONS: [(&str, bool); 21] = [
    ("--all", false),
    ("--all-features", false),
    ("--cargo-profile", true),
    ("--config", true),
    ("--exclude", true),
    ("--features", true),
    ("--frozen", false),
    ("--ignore-rust-version", false),
    ("--locked", false),
    ("--manifest-path", true),
    ("--no-default-features", false),
    ("--offline", false),
    ("--package", true),
    ("--profile", true),
    ("--release", false),
    ("--target", true),
    ("--target-dir", true),
    ("--workspace", false),
    ("-F", true),
    ("-p", true),
    ("-r", false),
];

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
    let line = String::from_utf8_lossy(&line);
    let words: Vec<&str> = line.split_terminator('\0').collect();
    let subcommand = match Path::new(words.first()?).file_name()?.to_str()? {
        "cargo" => "cargo test",
        "cargo-nextest" => "cargo nextest run",
        _ => return None,
    };
    let directory = fs::read_link(process.join("cwd")).ok()?;
    Some(format!("{subcommand} {}", join(build_options(&words[1..], &directory))))
}

/// The `BUILD_OPTIONS` among `words`, made to work from any directory.
fn build_options(words: &[&str], directory: &Path) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = words.iter().copied().take_while(|&word| word != "--");
    while let Some(word) = words.next() {
        let (name, attached) = split_option(word);
        let Some(&(_, takes_value)) = BUILD_OPTIONS.iter().find(|option| option.0 == name) else {
            continue;
        };
        kept.push(name.to_owned());
        if takes_value && let Some(value) = attached.or_else(|| words.next()) {
            let is_path = matches!(name, "--manifest-path" | "--target-dir");
            kept.push(if is_path {
                directory.join(value).display().to_string()
            } else {
                value.into()
            });
        }
    }
    if !kept.iter().any(|word| word == "--manifest-path") {
        let mut manifests = directory.ancestors().map(|folder| folder.join("Cargo.toml"));
        if let Some(manifest) = manifests.find(|manifest| manifest.exists()) {
            kept.splice(..0, ["--manifest-path".to_owned(), manifest.display().to_string()]);
        }
    }
    kept
}

/// Parts `--name=value` and `-nvalue`.
fn split_option(word: &str) -> (&str, Option<&str>) {
    if word.starts_with("--") {
        return word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    }
    match word.split_at_checked(2) {
        Some((name, value)) if !value.is_empty() => (name, Some(value.trim_start_matches('='))),
        _ => (word, None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_decides_the_build_is_kept_and_the_choice_of_tests_is_not() {
        let line = "test -r --test api -pshop --features=a,b orders --manifest-path x/Cargo.toml \
                    -q -F c -- --release";
        let words: Vec<_> = line.split(' ').collect();
        assert_eq!(
            build_options(&words, Path::new("/work dir")).join("|"),
            "-r|-p|shop|--features|a,b|--manifest-path|/work dir/x/Cargo.toml|-F|c"
        );
    }

    #[test]
    fn the_manifest_is_the_one_that_cargo_found() {
        let package = Path::new(env!("CARGO_MANIFEST_DIR"));
        let manifest = package.join("Cargo.toml").display().to_string();
        assert_eq!(build_options(&["test"], &package.join("src")), ["--manifest-path", &manifest]);
    }

    #[test]
    fn a_shell_reads_back_what_was_quoted() {
        let words = ["a::b", "it's $(here)", "my[-_]test", "größe", ""];
        assert_eq!(shlex::split(&join(words)).unwrap(), words);
    }
}
