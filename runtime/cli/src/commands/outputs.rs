//! How `explore` and `merge` hand over their results: a summary, files and an exit code.

use std::fs;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::files;
use crate::results::{Results, Summary, junit};

const STDOUT: &str = "-";

#[derive(Args)]
pub struct Outputs {
    /// Write the results as JSON, which `cargo sim merge` reads; - is standard output
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Write the results as JUnit XML; - is standard output
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Exit with 4 if a `sometimes!` never held
    #[arg(long)]
    require_sometimes: bool,
}

impl Outputs {
    /// Refuses now the files that could not be written hours from now, and those that hold
    /// results which would be lost: a shell makes the first file of `--json shard-*.json` the output.
    pub fn check(&self, merged: Option<&Results>) -> Result<()> {
        if let (Some(json), Some(junit)) = (&self.json, &self.junit)
            && files::resolve(json) == files::resolve(junit)
        {
            return Err(Error::SameOutput(json.clone()));
        }
        let paths = [&self.json, &self.junit].into_iter().flatten();
        for path in paths.filter(|&path| path != STDOUT) {
            let is_json = Some(path) == self.json.as_ref();
            let held = held(path);
            let is_lost = |sweep| merged.is_some_and(|merged| !merged.sweeps.contains(sweep));
            if held.as_ref().is_some_and(|held| !is_json || held.sweeps.iter().any(is_lost)) {
                return Err(Error::Overwrites(path.clone()));
            }
            try_writing(path).map_err(Error::io("write", path))?;
        }
        Ok(())
    }

    /// Marks the results that a sweep is to replace as interrupted, so that they do not pass for
    /// its own if it never gets that far.
    pub fn outdate(&self) -> Result<()> {
        let Some(path) = self.json.as_ref().filter(|path| held(path).is_some()) else {
            return Ok(());
        };
        let mark = || {
            // As `Results`, it would lose the fields that a later version has added.
            let mut results: Value = serde_json::from_slice(&fs::read(path)?)?;
            let sweeps = results.get_mut("sweeps").and_then(Value::as_array_mut);
            for sweep in sweeps.into_iter().flatten().filter_map(Value::as_object_mut) {
                sweep.insert("interrupted".into(), true.into());
            }
            files::save(path, &format!("{results:#}\n"))
        };
        mark().map_err(Error::io("write", path))
    }

    pub fn deliver(&self, results: &Results) -> Result<ExitCode> {
        let files = [(&self.json, results.to_json()), (&self.junit, junit(results))];
        let summary = Summary(results).to_string();
        // A reader that has left must not cost the files.
        let _ = match files.iter().any(|(path, _)| path.as_deref() == Some(STDOUT.as_ref())) {
            true => io::stderr().write_all(summary.as_bytes()),
            false => io::stdout().write_all(summary.as_bytes()),
        };
        for (path, text) in files.iter().filter_map(|(path, text)| Some((path.as_ref()?, text))) {
            write(path, text).map_err(Error::io("write", path))?;
        }
        Ok(self.exit_code(results).into())
    }

    fn exit_code(&self, results: &Results) -> u8 {
        match () {
            () if results.failed() > 0 => 1,
            () if !results.is_complete() => 3,
            () if results.was_interrupted() => 130,
            () if self.require_sometimes && results.never_held().next().is_some() => 4,
            () => 0,
        }
    }
}

pub fn read(path: &Path) -> Result<Results> {
    let file = fs::File::open(path).map_err(Error::io("read", path))?;
    Results::read(BufReader::new(file)).map_err(|cause| Error::Results { path: path.into(), cause })
}

/// The results that writing to `path` would replace.
fn held(path: &Path) -> Option<Results> {
    (path != STDOUT && path.is_file()).then(|| read(path).ok())?
}

/// Leaves no trace.
fn try_writing(path: &Path) -> io::Result<()> {
    match std::path::absolute(path)?.ancestors().find(|above| above.exists()) {
        Some(above) if !path.exists() => tempfile::tempfile_in(above).map(drop),
        // Opening a pipe would wait for its reader, and closing it would end the stream.
        _ if !path.is_file() && !path.is_dir() => Ok(()),
        _ => fs::OpenOptions::new().append(true).open(path).map(drop),
    }
}

fn write(path: &Path, text: &str) -> io::Result<()> {
    if path == STDOUT {
        return io::stdout().write_all(text.as_bytes());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    files::save(path, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn earlier_results_are_marked_and_lose_nothing() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut old: Value = include_str!("../../fixtures/results-1-guided.json").parse().unwrap();
        old["of_a_later_version"] = 1.into();
        old["sweeps"][0]["interrupted"] = false.into();
        fs::write(&file, old.to_string()).unwrap();
        let json = Some(file.path().into());
        Outputs { json, junit: None, require_sometimes: false }.outdate().unwrap();
        old["sweeps"][0]["interrupted"] = true.into();
        assert_eq!(fs::read_to_string(&file).unwrap().parse::<Value>().unwrap(), old);
    }
}
