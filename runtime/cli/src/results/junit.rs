//! The results as JUnit XML.
//!
//! Many readers show only one failure of a case, so a test has a case for each cause.

use std::fmt::{self, Display, Formatter, Write as _};

use super::{Group, Results, Test};

pub struct Junit<'a>(pub &'a Results);

struct Case<'a> {
    suite: &'a str,
    name: String,
    seconds: f64,
    outcome: Outcome<'a>,
}

enum Outcome<'a> {
    Passed,
    Skipped(String),
    Failed(&'a Test, &'a Group),
    Error(&'a str),
}

impl Display for Junit<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let cases = cases(self.0);
        writeln!(f, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(f, r#"<testsuites name="cargo sim explore" {}>"#, counts(&cases))?;
        for suite in cases.chunk_by(|a, b| a.suite == b.suite) {
            let skipped = suite.iter().filter(|case| matches!(case.outcome, Outcome::Skipped(_)));
            let (name, counts, skipped) = (Xml(suite[0].suite), counts(suite), skipped.count());
            writeln!(f, r#"  <testsuite name="{name}" {counts} skipped="{skipped}">"#)?;
            suite.iter().try_for_each(|case| case.fmt(f))?;
            writeln!(f, "  </testsuite>")?;
        }
        writeln!(f, "</testsuites>")
    }
}

fn cases(results: &Results) -> Vec<Case<'_>> {
    let mut cases = Vec::new();
    for test in &results.tests {
        let failed = test.groups().into_iter().map(|group| Outcome::Failed(test, group));
        let mut outcomes: Vec<_> =
            failed.chain(test.error.as_deref().map(Outcome::Error)).collect();
        if outcomes.is_empty() {
            let unrun = || Outcome::Skipped("no seed ran".to_owned());
            outcomes.push(if test.runs == 0 { unrun() } else { Outcome::Passed });
        }
        let seconds = test.seconds / outcomes.len() as f64;
        for (index, outcome) in outcomes.into_iter().enumerate() {
            let suffix = if index == 0 { String::new() } else { format!(" (cause {})", index + 1) };
            cases.push(Case {
                suite: &test.suite,
                name: test.name.clone() + &suffix,
                seconds,
                outcome,
            });
        }
    }
    cases.extend(results.never_held().map(|sometimes| Case {
        suite: "sometimes!",
        name: format!("{}: {}", sometimes.place, sometimes.name),
        seconds: 0.0,
        outcome: Outcome::Skipped(format!("never held; reached in {} runs", sometimes.reached)),
    }));
    cases.extend(results.missing_shards.iter().map(|shard| Case {
        suite: "shards",
        name: format!("shard {shard}"),
        seconds: 0.0,
        outcome: Outcome::Error("its results are missing"),
    }));
    cases
}

fn counts(cases: &[Case]) -> String {
    let failures = cases.iter().filter(|case| matches!(case.outcome, Outcome::Failed(..))).count();
    let errors = cases.iter().filter(|case| matches!(case.outcome, Outcome::Error(_))).count();
    let (tests, time) = (cases.len(), cases.iter().fold(0.0, |sum, case| sum + case.seconds));
    format!(r#"tests="{tests}" failures="{failures}" errors="{errors}" time="{time:.3}""#)
}

impl Display for Case<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (suite, name, time) = (Xml(self.suite), Xml(&self.name), self.seconds);
        write!(f, r#"    <testcase classname="{suite}" name="{name}" time="{time:.3}">"#)?;
        match &self.outcome {
            Outcome::Passed => {}
            Outcome::Skipped(why) => write!(f, r#"<skipped message="{}"/>"#, Xml(why))?,
            Outcome::Error(text) => element(f, "error", text)?,
            Outcome::Failed(test, group) => {
                let example = group.example.as_ref();
                let report = example.map_or(&group.cause, |example| &example.report);
                let mut text =
                    format!("{report}\n\n{} of {} runs failed so.", group.count, test.runs);
                if let Some(replay) = example.and_then(|example| example.replay.as_ref()) {
                    write!(text, " To replay it:\n{replay}")?;
                }
                element(f, "failure", &text)?;
                let output = example.map_or("", |example| &example.output);
                write!(f, "<system-out>{}</system-out>", Xml(output))?;
            }
        }
        writeln!(f, "</testcase>")
    }
}

fn element(f: &mut Formatter, name: &str, text: &str) -> fmt::Result {
    let message = Xml(text.lines().next().unwrap_or_default());
    write!(f, r#"<{name} message="{message}">{}</{name}>"#, Xml(text))
}

/// Text for an attribute or an element. What XML cannot hold at all is spelled as in Rust.
struct Xml<'a>(&'a str);

impl Display for Xml<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        self.0.chars().try_for_each(|c| match c {
            '<' => f.write_str("&lt;"),
            '>' => f.write_str("&gt;"),
            '&' => f.write_str("&amp;"),
            '"' => f.write_str("&quot;"),
            '\n' | '\t' => f.write_char(c),
            ..' ' | '\u{fffe}' | '\u{ffff}' => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}
