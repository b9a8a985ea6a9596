//! `SIM_TRACE`: a Perfetto trace and a timeline page of one run.
//!
//! The child only appends [records](record) to the board, without allocating, so a crash loses
//! nothing and the run is the same as untraced. The launcher makes a [`Timeline`] of them, and
//! writes that in both forms.

mod bands;
mod page;
mod perfetto;
mod reader;
mod record;
mod timeline;

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

pub(crate) use record::Recorder;
use timeline::Timeline;

use crate::command::quote;
use crate::error::Error;
use crate::plan::Plan;
use crate::process::Shared;
use crate::report::warn;
use crate::run::Run;

/// Room for some fifty million steps.
pub(crate) const MAX_TRACE_BYTES: usize = 1 << 30;

/// The records of one run.
pub(crate) struct Trace {
    seed: u64,
    bytes: Vec<u8>,
    is_whole: bool,
}

impl Trace {
    /// Takes the trace from `board`, if `run` may be one to write: a failure, or the first seed.
    pub(crate) fn keep(plan: &Plan, run: &Run, board: &Shared) -> Option<Self> {
        let is_wanted = run.failure.is_some() || run.seed == *plan.seeds.start();
        (plan.settings.trace.is_some() && is_wanted).then(|| Self {
            seed: run.seed,
            bytes: board.trace.bytes().to_vec(),
            is_whole: board.trace.is_whole(),
        })
    }

    /// Writes both files, and returns a sentence that says where they are.
    pub(crate) fn write(&self, plan: &Plan, failure: Option<&str>) -> Option<String> {
        let (folder, identity, seed) = (plan.settings.trace.as_ref()?, &plan.identity, self.seed);
        let title = format!("{}::{}, seed {seed}", identity.target, identity.name);
        let timeline = Timeline::new(title, self, failure.map(str::to_owned));
        let stem = format!("{}.{}-{seed}", identity.package, identity.file_stem());
        let [page, json] = ["html", "json"].map(|ending| folder.join(format!("{stem}.{ending}")));
        write_file(&page, |out| page::write(&timeline, out))
            .and_then(|()| write_file(&json, |out| perfetto::write(&timeline, out)))
            .inspect_err(|error| warn(format_args!("cannot write a trace to {folder:?}: {error}")))
            .ok()?;
        Some(format!("The timeline, with a Perfetto trace beside it: {}", quote(page)))
    }
}

/// Writes the trace of a run that passed, if there is one.
pub(crate) fn write_passed(plan: &Plan, trace: Option<Trace>) {
    if let Some(place) = trace.and_then(|trace| trace.write(plan, None)) {
        eprintln!("sim: {place}");
    }
}

/// The folder that the user means. Cargo runs a test in its package's directory, but a relative
/// path was typed in cargo's.
pub(crate) fn folder(typed: &OsStr) -> PathBuf {
    let typed = typed.to_str().map_or(Path::new(typed), |text| Path::new(text.trim()));
    let parent = PathBuf::from(format!("/proc/{}", parent_id()));
    let is_cargo = fs::read(parent.join("comm")).is_ok_and(|name| name.starts_with(b"cargo"));
    let start = if is_cargo { fs::read_link(parent.join("cwd")) } else { env::current_dir() };
    start.unwrap_or_default().join(typed)
}

/// Makes the folder, so that a bad one is refused before a long sweep and not after it.
pub(crate) fn prepare(folder: &Path) -> Result<(), Error> {
    fs::create_dir_all(folder).map_err(|source| Error::TraceFolder { path: folder.into(), source })
}

fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, File::create(path)?);
    fill(&mut file)?;
    file.flush()
}
