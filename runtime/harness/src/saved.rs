//! Failures that were kept, and run before any seed so that a fixed bug stays fixed.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::error::Error;
use crate::plan::Plan;
use crate::replay::Replay;
use crate::run::Run;

/// Runs a plan, and returns the run if it fails.
type Attempt<'a> = &'a dyn Fn(&Plan) -> Result<Option<Run>, Error>;

/// Runs the test's saved failures. Returns the first that still fails, with its plan.
pub(crate) fn run(plan: &Plan, attempt: Attempt) -> Result<Option<(Plan, Run)>, Error> {
    let wants_one_run =
        plan.replay.is_some() || plan.settings.seeds.is_some() && plan.is_one_seed();
    if wants_one_run {
        return Ok(None);
    }
    for path in files(&plan.saved).map_err(|error| unreadable(&plan.saved, error.into()))? {
        let replay = Replay::load(&path).map_err(|error| unreadable(&path, error))?;
        if replay.identity == plan.identity
            && let Some(failed) = retry(plan, &path, replay, attempt)?
        {
            eprintln!("sim: the saved failure {path:?} still fails");
            return Ok(Some(failed));
        }
    }
    Ok(None)
}

/// The code has probably changed since the recording, so a run that departs from it is no failure.
/// Its seed and its faults are then tried on the code as it is.
fn retry(
    plan: &Plan,
    path: &Path,
    replay: Replay,
    attempt: Attempt,
) -> Result<Option<(Plan, Run)>, Error> {
    let mut plan = plan.clone();
    plan.seeds = replay.seed..=replay.seed;
    plan.conditions = replay.conditions;
    plan.faults.clone_from(&replay.faults);
    if replay.conditions.is_measured() {
        let (mut exact, digest) = (plan.clone(), replay.digest);
        (exact.replay, exact.settings.replay) = (Some(replay), Some(path.to_owned()));
        let failed = attempt(&exact)?;
        if let Some(run) = failed.filter(|run| run.digest.is_some() && run.digest == digest) {
            return Ok(Some((exact, run)));
        }
    }
    plan.is_saved = true;
    Ok(attempt(&plan)?.map(|run| (plan, run)))
}

/// The replay files in `folder`, by name.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    if !folder.exists() {
        return Ok(Vec::new());
    }
    let mut paths: Vec<_> =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|end| end.eq_ignore_ascii_case("replay")));
    paths.sort();
    Ok(paths)
}

fn unreadable(path: &Path, source: crate::replay::Error) -> Error {
    Error::Saved { path: path.to_owned(), source }
}
