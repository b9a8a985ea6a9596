//! Everything that can stop `cargo sim` before cargo takes over.

use std::io;
use std::path::PathBuf;

use cargo_metadata::camino::Utf8PathBuf;
use cargo_metadata::semver::Version;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Args(#[from] crate::args::ArgsError),

    #[error("the path {0:?} is not valid UTF-8")]
    NotUnicode(std::ffi::OsString),

    #[error(
        "the project at `{root}` does not depend on `async-sim`\n\
         help: add it under [dev-dependencies], as `cargo add --dev async-sim` does"
    )]
    NoSimulator { root: Utf8PathBuf },

    #[error(
        "the project holds more than one copy of the simulator: {}\n\
         help: take `async-sim` from one source, at one version, in the whole workspace",
        .0.join(", ")
    )]
    SeveralSimulators(Vec<String>),

    #[error(
        "this `cargo sim` ({}) cannot work with async-sim {simulator}\n\
         help: install the cargo-sim that was released with it",
        env!("CARGO_PKG_VERSION")
    )]
    MismatchedSimulator { simulator: Version },

    #[error(
        "tokio {found} is not supported: the simulator needs tokio 1, from {oldest} on\n\
         help: `cargo update tokio@{found}` moves to a newer one, if the requirements allow it; \
         `cargo tree --invert tokio@{found}` shows who asks for it"
    )]
    UnsupportedTokio { found: Version, oldest: Version },

    #[error(
        "the project holds more than one tokio 1, and only one can be replaced: {}\n\
         help: take tokio from crates.io everywhere, and name a fork under [patch.crates-io]",
        .0.join(", ")
    )]
    SeveralTokios(Vec<String>),

    #[error(
        "`{dependent}` depends on tokio by path, which cargo cannot replace\n\
         help: depend on tokio by version, and name the path under [patch.crates-io]"
    )]
    TokioByPath { dependent: String },

    #[error(
        "cargo kept the real tokio ({0}), so nothing would be simulated\n\
         help: remove the [replace] entry or `paths` override that names tokio"
    )]
    SwapUnused(String),

    #[error(
        "`{0}` does not depend on tokio outside its tests, so it would run on the real system\n\
         help: `cargo sim run` simulates a program that starts a tokio runtime"
    )]
    NothingToSimulate(String),

    #[error("invalid [{table}.metadata.sim] in `{manifest}`: {cause}")]
    Settings { table: &'static str, manifest: Utf8PathBuf, cause: serde_json::Error },

    #[error("SIM_INSTRUMENT={0:?} is not valid: expected 1 or 0")]
    InstrumentSwitch(String),

    #[error(
        "`{program}` cannot instrument the build, which counted compute and preemption need:\n{said}\n\
         help: use a compiler from rustup, or do without them by SIM_INSTRUMENT=0, or by \
         `instrument = false` under [workspace.metadata.sim]"
    )]
    NoInstrumentation { program: String, said: String },

    #[error("cannot parse `{path}`: {cause}")]
    Parse { path: Utf8PathBuf, cause: String },

    #[error("cannot {action} `{}`: {cause}", path.display())]
    Io { action: &'static str, path: PathBuf, cause: io::Error },

    #[error("cannot measure sockets on loopback: {0}\nhelp: calibration needs 127.0.0.1 to be up")]
    Calibration(io::Error),

    #[error("SIM_JOBS={text:?} is not valid: {cause}")]
    Jobs { text: String, cause: String },

    #[error("`{0}` leaves nothing to explore")]
    NotForExplore(&'static str),

    #[error(
        "`{0}` did not list its tests\n\
         help: leave out a target that has `harness = false`, by choosing others with --test or --lib"
    )]
    Listing(String),

    #[error(
        "no simulated test was found among the {0} selected\n\
         help: `explore` runs #[sim::test] and #[tokio::test] functions that are not ignored \
         or meant to panic"
    )]
    NothingToExplore(usize),

    #[error("--json and --junit cannot both write to `{}`", .0.display())]
    SameOutput(PathBuf),

    #[error(
        "`{}` holds the results of a sweep, and would be overwritten\n\
         help: --json and --junit name the file to write, as in `merge shard-*.json --json all.json`",
        .0.display()
    )]
    Overwrites(PathBuf),

    #[error("cannot use the results in `{}`: {cause}", path.display())]
    Results { path: PathBuf, cause: crate::results::MergeError },

    /// Cargo has already said why.
    #[error("`cargo {0}` failed")]
    Cargo(&'static str),

    #[error("cannot understand the output of `cargo {command}`: {cause}")]
    CargoOutput { command: &'static str, cause: String },
}

impl Error {
    /// 101 where cargo failed, as cargo itself exits, and 2 for a refusal of ours.
    pub fn exit_code(&self) -> u8 {
        if matches!(self, Self::Cargo(_)) { 101 } else { 2 }
    }

    /// For `map_err`: says what was being done, and to which path.
    pub fn io(action: &'static str, path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { action, path: path.into(), cause }
    }
}
