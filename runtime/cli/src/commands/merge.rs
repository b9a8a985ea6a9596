//! `merge`: the results of several sweeps as one.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::outputs::{Outputs, read};
use crate::error::{Error, Result};
use crate::results::Results;

#[derive(Args)]
pub struct Options {
    /// Files that `cargo sim explore --json` wrote
    #[arg(required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let parts = options.files.iter().map(|path| read(path)).collect::<Result<_>>()?;
    let merged = Results::of_parts(parts)
        .map_err(|(place, cause)| Error::Results { path: options.files[place].clone(), cause })?;
    options.outputs.check(Some(&merged))?;
    options.outputs.deliver(&merged)
}
