//! Why a test could not be run.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;

use crate::{profile, replay};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    NotInstrumented(#[from] sim_kernel::NotInstrumented),
    #[error("{name}={value:?} is not valid: expected {expected}")]
    Setting { name: &'static str, value: OsString, expected: &'static str },

    #[error("{found} is not a setting of the simulator. Did you mean {meant}?")]
    Misspelt { found: String, meant: &'static str },

    #[error("SIM_BRANCHES continues the run of one seed: give that too, in SIM_SEED")]
    BranchesAlone,

    #[error("there is no folder {0:?} (SIM_FAILURES)")]
    NoFailures(PathBuf),

    #[error("cannot load the profile {path:?} ({setting}): {source}")]
    Profile { setting: &'static str, path: PathBuf, source: profile::Error },

    #[error("cannot replay {path:?} (SIM_REPLAY): {source}")]
    Replay { path: PathBuf, source: replay::Error },

    #[error("cannot replay {path:?} (SIM_REPLAY): it is a recording of {recorded}, not of {this}")]
    OtherTest { path: PathBuf, recorded: Box<replay::Identity>, this: Box<replay::Identity> },

    #[error("cannot read the saved failure {path:?}: {source}")]
    Saved { path: PathBuf, source: replay::Error },

    #[error("cannot make the folder {path:?} (SIM_TRACE): {source}")]
    TraceFolder { path: PathBuf, source: io::Error },

    #[error("SIM_DEBUG and SIM_BREAK run one seed: choose it with SIM_SEED or SIM_REPLAY")]
    DebugSweep,

    #[error(
        "SIM_DEBUG and SIM_BREAK give the whole process to one test: choose it with `--exact {0}`"
    )]
    DebugSuite(String),

    #[error(
        "the process that runs the seeds ended unexpectedly, as it does if a `#[test]` calls this one \
         several times from another thread. It printed:\n{output}"
    )]
    ServerGone { output: String },

    #[error(
        "the binary was executed again to run the seeds, but did not get as far as the test. \
         Does an attribute around it wait for a lock on a file? It printed:\n{output}"
    )]
    ServerStuck { output: String },

    #[error("shrinking has had its share of time or of work")]
    Exhausted,

    #[error("cannot run a process for each seed: {0}")]
    System(#[from] io::Error),
}
