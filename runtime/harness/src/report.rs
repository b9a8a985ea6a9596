//! What the user reads when a seed fails.

use std::env;
use std::fmt::Write as _;
use std::path::{Path, PathBuf};

use crate::command::{executable, quote};
use crate::faults::Struck;
use crate::plan::Plan;
use crate::replay::{MAX_TAPE_BYTES, Replay};
use crate::run::{Run, Shrunk};
use crate::settings::limit_text;
use crate::trace;

/// A report lists this many faults, the last ones.
const MAX_LISTED: usize = 20;

/// The parts of what is said about a run that failed.
pub(crate) struct Report {
    pub(crate) failure: String,
    /// What follows it: the faults, and where the timeline is.
    pub(crate) details: String,
    /// The line to paste, or why there is none.
    pub(crate) replay: Result<String, String>,
}

/// Says what there is to say of a run that passed. One that failed is handed back.
pub(crate) fn unless_failed(plan: &Plan, run: Run) -> Option<Run> {
    if run.failure.is_some() {
        return Some(run);
    }
    trace::write(plan, &run).inspect(|place| eprintln!("sim: {place}"));
    None
}

/// Also writes the files that the report names.
pub(crate) fn compose(plan: &Plan, run: &Run, command: &str) -> Report {
    let reason = run.failure.as_deref().unwrap_or_default();
    let page = trace::write(plan, run);
    Report {
        failure: format!("{}: {}", headline(run), reason.trim_end()),
        details: story(run) + &page.map(|page| format!("\n\n{page}")).unwrap_or_default(),
        replay: replay_variables(plan, run).map(|variables| variables + command),
    }
}

/// Prints the seed's output, its failure and the way to replay it, and returns the failure.
pub(crate) fn failure(plan: &Plan, run: Run, command: &str) -> String {
    let Report { failure, details, replay } = compose(plan, &run, command);
    let advice = match replay {
        Ok(line) if run.shrunk.is_some() && !plan.is_saved => format!(
            "To replay it:\n{line}\n\n\
             To run it first from now on, copy that file into {:?} and commit it.",
            plan.saved
        ),
        Ok(line) => format!("To replay it:\n{line}"),
        Err(obstacle) => format!("It cannot be replayed: {obstacle}"),
    };
    run.output.print();
    eprintln!("\nsim: {failure}{details}\n\n{advice}\n");
    failure
}

fn headline(run: &Run) -> String {
    let Run { seed, steps, .. } = run;
    match run.digest {
        Some(digest) => format!("seed {seed} failed (step {steps}, digest {digest:016x})"),
        None => format!("seed {seed} failed"),
    }
}

/// A paragraph on the faults of a failed run, after an empty line. Empty if it drew none.
fn story(run: &Run) -> String {
    let count = run.faults.len();
    let mut story = match run.shrunk {
        None if count == 0 => return String::new(),
        None => format!("\n\n{} struck:", faults(count)),
        Some(Shrunk { from, .. }) if count == 0 => {
            format!("\n\nShrunk from {} to none: it fails without them.", faults(from))
        }
        Some(Shrunk { from, trials, ran_out_of_time }) => {
            let more = if ran_out_of_time { "; SIM_SHRINK=5m would try for longer" } else { "" };
            format!("\n\nShrunk from {} to {count} (trials: {trials}{more}):", faults(from))
        }
    };
    let hidden = count.saturating_sub(MAX_LISTED);
    if hidden > 0 {
        let _ = write!(story, "\n  ... {hidden} earlier");
    }
    for Struck { time, what, .. } in &run.faults[hidden..] {
        let _ = write!(story, "\n  {time:>12}  {what}");
    }
    story
}

fn faults(count: usize) -> String {
    format!("{count} fault{}", if count == 1 { "" } else { "s" })
}

/// The variables that select `run`, each followed by a space.
fn replay_variables(plan: &Plan, run: &Run) -> Result<String, String> {
    let settings = &plan.settings;
    let mut line = String::new();
    let mut set = |name: &str, value: Option<String>| {
        if let Some(value) = value {
            let _ = write!(line, "{name}={value} ");
        }
    };
    if plan.replay.is_some() {
        set("SIM_REPLAY", settings.replay.as_ref().map(quote));
    } else if plan.is_recording() || plan.is_saved || run.shrunk.is_some() {
        set("SIM_REPLAY", Some(quote(save(plan, run)?)));
    } else {
        set("SIM_SEED", Some(run.seed.to_string()));
        set("SIM_CPU", settings.cpu.map(|cpu| cpu.to_string()));
        set("SIM_TIME_LIMIT", settings.time_limit.map(limit_text));
        set("SIM_PROFILE", settings.profile.as_ref().map(quote));
    }
    set("SIM_WATCHDOG", settings.watchdog.map(limit_text));
    set("SIM_CHECK", settings.check.then(|| "1".to_owned()));
    Ok(line)
}

fn save(plan: &Plan, run: &Run) -> Result<PathBuf, String> {
    let tape = (run.tape.clone().or((!plan.is_recording()).then(Vec::new)))
        .ok_or_else(|| format!("its measured costs take more than {} MiB", MAX_TAPE_BYTES >> 20))?;
    let (identity, conditions) = (plan.identity.clone(), plan.conditions);
    let faults = run.shrunk.map(|_| Struck::ids(&run.faults)).or_else(|| plan.faults.clone());
    let replay = Replay { identity, seed: run.seed, conditions, digest: run.digest, faults, tape };
    let folder = replay_folder();
    replay.save(&folder).map_err(|error| format!("writing to {folder:?} failed: {error}"))
}

/// `sim/replays` in the target directory that the binary is in. Cargo tags that as a cache, and
/// the folder of a `--target` within it too.
fn replay_folder() -> PathBuf {
    let executable = executable();
    let is_target = |folder: &&Path| folder.join(".rustc_info.json").exists();
    let is_cache = |folder: &&Path| folder.join("CACHEDIR.TAG").exists();
    let folders = || executable.ancestors();
    match folders().filter(is_target).last().or_else(|| folders().find(is_cache)) {
        Some(target) => target.join("sim/replays"),
        None => env::temp_dir().join("sim-replays"),
    }
}
