//! Failures that were kept, and run before any seed so that a fixed bug stays fixed.

use std::cell::LazyCell;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::{fs, io};

use crate::error::Error;
use crate::libtest;
use crate::output::warn;
use crate::plan::Plan;
use crate::replay::{self, Replay};
use crate::run::Run;

/// Runs a plan, and returns the run if it fails.
type Attempt<'a> = &'a dyn Fn(&Plan) -> Result<Option<Run>, Error>;

/// Runs the test's saved failures. Returns the first that still fails, with its plan.
pub(crate) fn run(plan: &Plan, attempt: Attempt) -> Result<Option<(Plan, Run)>, Error> {
    if plan.replay.is_some() || plan.settings.is_one_run || plan.settings.skips_failures {
        return Ok(None);
    }
    let mut others = Vec::new();
    for path in files(&plan.saved).map_err(|error| unreadable(&plan.saved, error.into()))? {
        let replay = Replay::load(&path).map_err(|error| unreadable(&path, error))?;
        if replay.identity != plan.identity {
            others.push((path, replay.identity));
            continue;
        }
        let difference = replay.difference_from(plan.is_swapped());
        if let Some(failed) = retry(plan, &path, replay, attempt)? {
            eprintln!("sim: the saved failure {path:?} still fails");
            return Ok(Some(failed));
        } else if let Some(why) = difference {
            warn(format_args!("the saved failure {path:?} passes, which proves little: {why}"));
        }
    }
    static LOOKED: Once = Once::new();
    LOOKED.call_once(|| warn_of_orphans(plan, others));
    Ok(None)
}

/// Its seed, its faults and its costs are tried on the code as it is. In `measured`, today's costs
/// are tried too.
fn retry(
    plan: &Plan,
    path: &Path,
    replay: Replay,
    attempt: Attempt,
) -> Result<Option<(Plan, Run)>, Error> {
    let (draws, conditions) = (replay.draws.clone(), replay.conditions);
    let seeds = draws.seed..=draws.seed;
    let afresh = Plan { seeds, conditions, draws, is_saved: true, ..plan.clone() };
    let mut recorded = afresh.clone();
    (recorded.replay, recorded.settings.replay) = (Some(replay), Some(path.to_owned()));
    for plan in [Some(recorded), conditions.is_measured().then_some(afresh)].into_iter().flatten() {
        if let Some(run) = attempt(&plan)? {
            return Ok(Some((plan, run)));
        }
    }
    Ok(None)
}

/// Names the files that no test will run, as far as this binary can tell.
fn warn_of_orphans(plan: &Plan, files: Vec<(PathBuf, replay::Identity)>) {
    let (this, names) = (&plan.identity, LazyCell::new(libtest::names));
    for (path, recorded) in files {
        let function = |name: &str| name.rsplit("::").next().map(str::to_owned);
        let is_orphan = match recorded.package == this.package {
            // A folder that was named may serve a whole workspace.
            false => plan.settings.failures.is_none(),
            true if recorded.target == this.target => !names.contains(&recorded.name),
            true => {
                if names.iter().any(|name| function(name) == function(&recorded.name)) {
                    warn(format_args!(
                        "the saved failure {path:?} is not run here, since it is of {recorded}. \
                         If that test has moved, save its failure again"
                    ));
                }
                false
            }
        };
        if is_orphan {
            warn(format_args!(
                "the saved failure {path:?} is not run: there is no test {recorded}"
            ));
        }
    }
}

/// The replay files in `folder` and below, by name.
fn files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    if !folder.exists() {
        return Ok(paths);
    }
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            paths.extend(files(&path)?);
        } else if path.extension().is_some_and(|end| end.eq_ignore_ascii_case("replay")) {
            paths.push(path);
        }
    }
    paths.sort_by(Ord::cmp);
    Ok(paths)
}

fn unreadable(path: &Path, source: replay::Error) -> Error {
    Error::Saved { path: path.to_owned(), source }
}
