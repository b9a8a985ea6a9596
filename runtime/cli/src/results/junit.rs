//! The results as JUnit XML.
//!
//! Many readers show only one failure of a case, so a test has a case for each cause.

use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::{Results, Test};

pub fn junit(results: &Results) -> String {
    let tests = results.tests.chunk_by(|a, b| a.suite == b.suite);
    let tests = tests.map(|tests| suite(&tests[0].suite, tests.iter().flat_map(cases)));
    let never_held = results.never_held().map(|sometimes| {
        let why = format!("never held; reached in {} runs", sometimes.reached);
        TestCase::new(xml(&format!("{}: {}", sometimes.place, sometimes.name)), skipped(&why))
    });
    let missing = results.missing_shards.iter().map(|shard| {
        let status = status(NonSuccessKind::Error, "its results are missing");
        TestCase::new(format!("shard {shard}"), status)
    });
    let suites = tests.chain([suite("sometimes!", never_held), suite("shards", missing)]);
    let mut report = Report::new("cargo sim explore");
    report.add_test_suites(suites.filter(|suite| suite.tests > 0));
    report.set_time(total(report.test_suites.iter().map(|suite| suite.time)));
    report.to_string().expect("writing to memory cannot fail")
}

fn suite(name: &str, cases: impl Iterator<Item = TestCase>) -> TestSuite {
    let mut suite = TestSuite::new(xml(name));
    suite.add_test_cases(cases);
    suite.test_cases.iter_mut().for_each(|case| _ = case.set_classname(xml(name)));
    suite.set_time(total(suite.test_cases.iter().map(|case| case.time)));
    suite
}

fn total(times: impl Iterator<Item = Option<Duration>>) -> Duration {
    times.flatten().fold(Duration::ZERO, Duration::saturating_add)
}

fn cases(test: &Test) -> Vec<TestCase> {
    let mut outcomes = Vec::new();
    for group in test.groups() {
        let example = group.example.as_ref();
        let report = example.map_or(&group.cause, |example| &example.report);
        let replay = example.and_then(|example| example.replay.as_ref());
        let replay = replay.map(|line| format!(" To replay it:\n{line}")).unwrap_or_default();
        let text = format!("{report}\n\n{} of {} runs failed so.{replay}", group.count, test.runs);
        outcomes.push((status(NonSuccessKind::Failure, &text), example.map(|it| xml(&it.output))));
    }
    outcomes.extend(test.error.iter().map(|text| (status(NonSuccessKind::Error, text), None)));
    if outcomes.is_empty() {
        let status =
            if test.runs == 0 { skipped("no seed ran") } else { TestCaseStatus::success() };
        outcomes.push((status, None));
    }
    let time = Duration::try_from_secs_f64(test.seconds / outcomes.len() as f64).ok();
    let case = |(number, (status, output)): (u32, (_, Option<String>))| {
        let suffix = if number == 1 { String::new() } else { format!(" (cause {number})") };
        let mut case = TestCase::new(xml(&test.name) + &suffix, status);
        (case.time, case.system_out) = (time, output.map(Into::into));
        case
    };
    (1..).zip(outcomes).map(case).collect()
}

fn status(kind: NonSuccessKind, text: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::non_success(kind);
    status.set_message(xml(text.lines().next().unwrap_or_default())).set_description(xml(text));
    status
}

fn skipped(why: &str) -> TestCaseStatus {
    let mut status = TestCaseStatus::skipped();
    status.set_message(why);
    status
}

/// What XML cannot hold is spelled as in Rust, where it would otherwise be dropped.
fn xml(text: &str) -> String {
    super::summary::Text(text).to_string()
}
