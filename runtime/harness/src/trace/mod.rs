//! `SIM_TRACE`: a Perfetto trace and a timeline page of one run.
//!
//! The child only appends [records](crate::record) to the board, without allocating, so a crash loses
//! nothing and the run is the same as untraced. The launcher makes a [`Timeline`] of them, and
//! writes that in both forms.

mod bands;
mod page;
mod perfetto;
mod reader;
mod timeline;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use timeline::Timeline;

use crate::command::quote;
use crate::output::warn;
use crate::plan::Plan;
use crate::run::Run;

/// Writes both files if `run` was traced, and returns a sentence that says where they are.
pub(crate) fn write(plan: &Plan, run: &Run) -> Option<String> {
    let (folder, identity, seed) = (plan.settings.trace.as_ref()?, &plan.identity, run.draws.seed);
    let title = format!("{}::{}, seed {seed}", identity.target, identity.name);
    let timeline = Timeline::new(title, run.trace.as_ref()?, run.failure.clone());
    let stem = format!("{}.{}-{seed}", identity.package, identity.file_stem());
    let [page, json] = ["html", "json"].map(|ending| folder.join(format!("{stem}.{ending}")));
    write_file(&page, |out| page::write(&timeline, out))
        .and_then(|()| write_file(&json, |out| perfetto::write(&timeline, out)))
        .inspect_err(|error| warn(format_args!("cannot write a trace to {folder:?}: {error}")))
        .ok()?;
    Some(format!("The timeline, with a Perfetto trace beside it: {}", quote(page)))
}

fn write_file(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let mut file = BufWriter::with_capacity(1 << 16, File::create(path)?);
    fill(&mut file)?;
    file.flush()
}
