//! The results as they are read in a terminal.

use std::fmt::{self, Display, Formatter, Write as _};

use super::{Coverage, Group, Results, Test};

/// A list in the summary has so many items. The JSON has them all.
const MAX_LISTED: usize = 8;

pub struct Summary<'a>(pub &'a Results);

impl Display for Summary<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let results = self.0;
        for test in &results.tests {
            test.groups().into_iter().try_for_each(|group| failures(f, test, group))?;
            if let Some(error) = &test.error {
                let (name, error) = (Text(&test.name), error.trim_end().replace('\n', "\n    "));
                writeln!(f, "\nERROR {name} ({})\n    {}", Text(&test.suite), Text(&error))?;
            }
        }
        never_held(f, results)?;
        if !results.missing_shards.is_empty() {
            let count = results.missing_shards.len() as u64;
            writeln!(f, "\nMISSING shards: {}", list(&results.missing_shards, count))?;
        }
        coverage(f, results)?;
        guidance(f, results)?;
        totals(f, results)
    }
}

fn failures(f: &mut Formatter, test: &Test, group: &Group) -> fmt::Result {
    let (name, suite, runs) = (Text(&test.name), Text(&test.suite), Count(test.runs, "run"));
    writeln!(f, "\nFAILED {name} ({suite}) in {} of {runs}", group.count)?;
    let report = group.example.as_ref().map_or(&group.cause, |example| &example.report);
    for line in report.lines() {
        writeln!(f, "{}{}", if line.is_empty() { "" } else { "    " }, Text(line))?;
    }
    if !group.seeds.is_empty() {
        writeln!(f, "    Seeds: {}", list(&group.seeds, group.count))?;
    }
    let mut replay = group.example.iter().filter_map(|example| example.replay.as_deref());
    replay.try_for_each(|line| writeln!(f, "    To replay it:\n{}", Text(line)))
}

fn never_held(f: &mut Formatter, results: &Results) -> fmt::Result {
    if let count @ 1.. = results.never_held().count() {
        writeln!(f, "\n{count} of {} `sometimes!` never held:", results.sometimes.len())?;
    }
    for sometimes in results.never_held() {
        write!(f, "    {}: {} ", Text(&sometimes.place), Text(&sometimes.name))?;
        match sometimes.reached {
            0 => writeln!(f, "(never reached)")?,
            runs => writeln!(f, "(reached in {})", Count(runs, "run"))?,
        }
    }
    Ok(())
}

fn coverage(f: &mut Formatter, results: &Results) -> fmt::Result {
    if !results.coverage.is_empty() {
        writeln!(f, "\nOf the workspace's code in each test binary, the runs reached:")?;
    }
    results.coverage.iter().try_for_each(|it @ Coverage { suite, reached, blocks, .. }| {
        let (percent, suite) = (it.percent().floor(), Text(suite));
        writeln!(f, "    {percent:3}% in {suite} ({reached} of {blocks} basic blocks)")
    })
}

fn guidance(f: &mut Formatter, results: &Results) -> fmt::Result {
    let sum = |of: fn(&Test) -> u64| results.tests.iter().map(of).fold(0, u64::saturating_add);
    let landmarks = sum(|test| test.landmarks);
    if landmarks == 0 {
        return Ok(());
    }
    let (landmarks, continued) =
        (Count(landmarks, "landmark"), Count(sum(|it| it.continued), "run"));
    let kept = sum(|test| test.kept.len() as u64);
    writeln!(f, "\nGuided search reached {landmarks}, continued {continued} and kept {kept}.")
}

fn totals(f: &mut Formatter, results: &Results) -> fmt::Result {
    let (runs, tests) = (Count(results.runs(), "run"), Count(results.tests.len() as u64, "test"));
    write!(f, "\n{runs} of {tests} in ")?;
    match &results.sweeps[..] {
        [sweep] if sweep.shard.count() == 1 => {
            write!(f, "{:.1}s from seed {}", sweep.seconds, sweep.first_seed)?;
        }
        [sweep] => {
            write!(
                f,
                "{:.1}s, shard {} from seed {}",
                sweep.seconds, sweep.shard, sweep.first_seed
            )?;
        }
        sweeps => write!(f, "{}", Count(sweeps.len() as u64, "sweep"))?,
    }
    if results.was_interrupted() {
        write!(f, ", interrupted")?;
    }
    let causes = results.tests.iter().map(|test| test.failures.len() as u64).sum();
    match results.failed() {
        0 => writeln!(f, ": none failed"),
        failed => writeln!(f, ": {failed} failed, with {}", Count(causes, "cause")),
    }
}

/// The first of `count` items.
fn list(items: &[impl Display], count: u64) -> String {
    let listed: Vec<_> = items.iter().take(MAX_LISTED).map(ToString::to_string).collect();
    match count.saturating_sub(listed.len() as u64) {
        0 => listed.join(", "),
        more => format!("{} and {more} more", listed.join(", ")),
    }
}

struct Count(u64, &'static str);

impl Display for Count {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// The user's text, which must neither steer a terminal nor break XML.
pub(super) struct Text<'a>(pub(super) &'a str);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let is_unfit = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        self.0.chars().try_for_each(|c| match is_unfit(c) && !matches!(c, '\n' | '\t') {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}
