//! What the user reads when a seed fails.

use std::fmt::Write as _;
use std::path::PathBuf;

use crate::command::{environment, output_folder, quote};
use crate::draws::Branches;
use crate::faults::Struck;
use crate::output::warn;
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
    if let Some(departure) = departure(plan, &run).filter(|_| !plan.is_saved) {
        warn(format_args!(
            "{departure} It then passed, which proves little: a different run may simply have \
             missed the bug. Sweep seeds to see whether that is gone."
        ));
    }
    None
}

/// How a replay differed from its record, if it did.
fn departure(plan: &Plan, run: &Run) -> Option<String> {
    let (place, replay) = (run.departure.as_ref()?, plan.replay.as_ref()?);
    let usual = "the code has changed, or depends on something outside the simulation";
    let why = replay.difference_from(plan.is_swapped()).unwrap_or(usual);
    Some(format!(
        "The replay departs from the record {place}: {why}. It went on with the same seed, faults \
         and costs."
    ))
}

/// Also writes the files that the report names.
pub(crate) fn compose(plan: &Plan, run: &Run, command: &str) -> Report {
    let reason = run.failure.as_deref().unwrap_or_default();
    let notes = [departure(plan, run), trace::write(plan, run)].into_iter().flatten();
    Report {
        failure: format!("{}: {}", headline(run), reason.trim_end()),
        details: notes.fold(story(run), |details, note| details + "\n\n" + &note),
        replay: replay_variables(plan, run)
            .map(|ours| ours + &environment(&run.variables) + command),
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
    let Run { steps, draws, .. } = run;
    let seed = match draws.is_continued() {
        true => format!("{}, continued,", draws.seed),
        false => draws.seed.to_string(),
    };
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
        Some(Shrunk { from, trials, is_minimal }) => {
            let more = if is_minimal { "" } else { "; SIM_SHRINK=30m would try for longer" };
            format!("\n\nShrunk from {} to {count} (trials: {trials}{more}):", faults(from))
        }
    };
    let hidden = count.saturating_sub(MAX_LISTED);
    if hidden > 0 {
        let _ = write!(story, "\n  ... {hidden} earlier");
    }
    for Struck { time, what, .. } in &run.faults[hidden..] {
        let _ = write!(story, "\n  {:>12}  {what}", time.to_string());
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
    } else if plan.is_recording() || run.draws.faults.is_some() || run.shrunk.is_some() {
        set("SIM_REPLAY", Some(quote(save(plan, run)?)));
    } else {
        set("SIM_SEED", Some(run.draws.seed.to_string()));
        let branches = Branches(run.draws.branches.clone());
        set("SIM_BRANCHES", (!branches.0.is_empty()).then(|| branches.to_string()));
        set("SIM_CPU", settings.cpu.map(|cpu| cpu.to_string()));
        set("SIM_TIME_LIMIT", settings.time_limit.map(limit_text));
        set("SIM_PROFILE", settings.profile.as_ref().map(quote));
    }
    set("SIM_INSTRUMENT", settings.instrument.map(|is_on| u8::from(is_on).to_string()));
    set("SIM_WATCHDOG", settings.watchdog.map(limit_text));
    set("SIM_CHECK", settings.check.then(|| "1".to_owned()));
    Ok(line)
}

fn save(plan: &Plan, run: &Run) -> Result<PathBuf, String> {
    let tape = (run.tape.clone().or((!plan.is_recording()).then(Vec::new)))
        .ok_or_else(|| format!("its measured costs take more than {} MiB", MAX_TAPE_BYTES >> 20))?;
    let (identity, conditions) = (plan.identity.clone(), plan.conditions);
    let (draws, is_swapped) = (run.draws.clone(), Some(plan.is_swapped()));
    let replay = Replay { identity, draws, is_swapped, conditions, digest: run.digest, tape };
    let folder = output_folder("replays");
    replay.save(&folder).map_err(|error| format!("writing to {folder:?} failed: {error}"))
}
