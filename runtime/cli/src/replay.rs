//! The command that a failure report prints, for the harness to complete with the test's name.

use std::env;
use std::path::{Path, PathBuf};

use cargo_metadata::Metadata;

use crate::args::{CargoArgs, Verb};

/// The variable that carries the command to the harness.
pub const VARIABLE: &str = "SIM_COMMAND";

/// The options that decide what is built, and mean the same wherever the line is pasted. The
/// selection of packages is among them, since packages built together share their features.
const BUILD_OPTIONS: &[&str] = &[
    "--package",
    "--workspace",
    "--all",
    "--exclude",
    "--features",
    "--all-features",
    "--no-default-features",
    "--release",
    "--target",
    "--ignore-rust-version",
    "--offline",
    "--locked",
    "--frozen",
    "-Z",
];

/// A shell command that builds what `args` build, from any folder, and names no test.
pub fn command(args: &CargoArgs, workspace: &Metadata) -> String {
    let mut words = program();
    words.push(if args.verb == Verb::Run { "run" } else { "test" }.to_owned());
    let mut option = |name: &str, value: String| words.extend([name.to_owned(), value]);

    option("--manifest-path", manifest(args, workspace));
    args.values("--target-dir").for_each(|folder| option("--target-dir", absolute(folder)));
    for config in args.values("--config") {
        let is_file = Path::new(config).is_file();
        option("--config", if is_file { absolute(config) } else { config.to_owned() });
    }
    if args.verb == Verb::Run {
        let rest = args.except(&["--manifest-path", "--target-dir", "--config"]);
        words.extend(rest.iter().map(|word| word.to_string_lossy().into_owned()));
    } else {
        profile(args).into_iter().for_each(|name| option("--profile", name.to_owned()));
        words.extend(args.only(BUILD_OPTIONS));
    }
    shlex::try_join(words.iter().map(String::as_str)).expect("arguments and paths hold no NUL")
}

/// `cargo sim` if that would run this very program, and otherwise its path.
fn program() -> Vec<String> {
    let path = env::var_os("PATH").unwrap_or_default();
    let installed =
        env::split_paths(&path).find_map(|dir| dir.join("cargo-sim").canonicalize().ok());
    match env::current_exe() {
        Ok(this) if Some(&this) != installed.as_ref() => vec![this.display().to_string()],
        _ => [Some("cargo".to_owned()), toolchain(), Some("sim".to_owned())]
            .into_iter()
            .flatten()
            .collect(),
    }
}

/// The `+nightly` that was typed, if any.
fn toolchain() -> Option<String> {
    let typed = env::var("RUSTUP_TOOLCHAIN_SOURCE").is_ok_and(|source| source == "cli");
    env::var("RUSTUP_TOOLCHAIN").ok().filter(|_| typed).map(|name| format!("+{name}"))
}

/// The manifest that cargo starts from, which decides the packages it selects by default.
fn manifest(args: &CargoArgs, workspace: &Metadata) -> String {
    let nearest = || {
        let here = env::current_dir().ok()?;
        here.ancestors().map(|folder| folder.join("Cargo.toml")).find(|path| path.is_file())
    };
    let path = args.value("--manifest-path").map(PathBuf::from).or_else(nearest);
    absolute(path.unwrap_or_else(|| workspace.workspace_root.join("Cargo.toml").into()))
}

fn absolute(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    std::path::absolute(path).as_deref().unwrap_or(path).display().to_string()
}

fn profile(args: &CargoArgs) -> Option<&str> {
    match args.verb {
        Verb::Nextest => args.value("--cargo-profile"),
        Verb::Bench => args.value("--profile").or(Some("bench")),
        _ => args.value("--profile"),
    }
}
