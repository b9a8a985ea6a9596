//! The command that a failure report prints, for the harness to complete with the test's name.

use std::env;

use crate::args::{self, CargoArgs, Verb};

/// The variable that carries the command to the harness.
pub const VARIABLE: &str = "SIM_COMMAND";

/// A shell command that builds what `args` build, from any folder, and names no test.
pub fn command(args: &CargoArgs) -> String {
    let verb = if args.verb == Verb::Run { Verb::Run } else { Verb::Test };
    let mut words = program();
    words.push(verb.name().to_owned());
    words.extend(args.paths(&env::current_dir().unwrap_or_default()));
    if verb == Verb::Run {
        let rest = args.except(CargoArgs::PATHS);
        words.extend(rest.iter().map(|word| word.to_string_lossy().into_owned()));
    } else {
        words.extend(args.build_options(verb));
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
        _ => [args::program(), vec!["sim".to_owned()]].concat(),
    }
}
