//! `merge`: the results of several sweeps as one.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::outputs::Outputs;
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
    options.outputs.check()?;
    let mut merged = Results::default();
    for path in options.files {
        let file = File::open(&path).map_err(Error::io("read", &path))?;
        let added = Results::read(BufReader::new(file)).and_then(|results| merged.merge(results));
        added.map_err(|cause| Error::Merge { path, cause })?;
    }
    merged.note_missing_shards();
    options.outputs.deliver(&merged)
}
