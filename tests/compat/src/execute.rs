//! Runs a test program in a network of its own, and reads the verdicts.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use crate::build::Side;
use crate::checkout::{Checkout, Target};

/// For each test that ran, by `file::name`: that it passed, or what it said.
pub type Verdicts = BTreeMap<String, std::result::Result<(), String>>;

/// In place of a test's name, for a program that did not finish when it was run whole.
pub const WHOLE_FILE: &str = "::*";

const SECONDS_FOR_A_FILE: u32 = 90;
const SECONDS_FOR_A_TEST: u32 = 15;

/// What became of some tests.
#[derive(Default)]
pub struct Results {
    pub verdicts: Verdicts,
    /// Those that passed under `cargo sim`, but sent packets through the real kernel.
    pub on_real_sockets: BTreeSet<String>,
}

impl Results {
    /// Runs the program whole, as `cargo test` would. If it hangs or dies, the tests that were left
    /// without a verdict run one by one. So do all, to see which, if some were on real sockets.
    pub fn add(
        &mut self,
        program: &Path,
        target: &Target,
        checkout: &Checkout,
        side: Side,
    ) -> Result<()> {
        let logs = checkout.folder.join("logs").join(format!("{side:?}").to_lowercase());
        fs::create_dir_all(&logs)?;
        let run = |args: &[&str], seconds, log: &str| {
            isolated(program, args, seconds, &checkout.folder, &logs.join(format!("{log}.log")))
        };
        let file = target.label();
        let ignored = listed(&run(&["--list", "--ignored"], SECONDS_FOR_A_TEST, file)?);
        let mut names = listed(&run(&["--list"], SECONDS_FOR_A_TEST, file)?);
        names.retain(|name| !ignored.contains(name));

        let whole = run(&["--test-threads=4"], SECONDS_FOR_A_FILE, file)?;
        let finished = whole.contains("\ntest result: ");
        let was_real = |output: &str| matches!(side, Side::Simulated) && sent_packets(output);
        let mut passed = 0;
        for name in &names {
            let found = verdict(&whole, name).filter(|found| found.is_ok() || finished);
            let mut alone = String::new();
            if found.is_none() || was_real(&whole) {
                let log = format!("{file}-{}", name.replace('/', "_"));
                alone = run(&["--exact", name], SECONDS_FOR_A_TEST, &log)?;
            }
            let found = found.or(verdict(&alone, name)).unwrap_or(Err("hung or died".to_owned()));
            let test = format!("{file}::{name}");
            self.on_real_sockets.extend((found.is_ok() && was_real(&alone)).then(|| test.clone()));
            passed += usize::from(found.is_ok());
            self.verdicts.insert(test, found);
        }
        eprintln!("{side:?} {file}: {passed} of {}", names.len());
        if !finished {
            let note = "hung or died when run whole, so its tests were run one by one";
            self.verdicts.insert(format!("{file}{WHOLE_FILE}"), Err(note.to_owned()));
        }
        Ok(())
    }
}

/// What the program wrote, and then the counters of its network, which is loopback alone.
fn isolated(
    program: &Path,
    args: &[&str],
    seconds: u32,
    folder: &Path,
    log: &Path,
) -> Result<String> {
    const NO_NAMESPACE: i32 = 125;
    let script =
        format!("ip link set lo up || exit {NO_NAMESPACE}; \"$@\"; echo; grep lo: /proc/net/dev");
    let output = File::create(log)?;
    let status = Command::new("unshare")
        .args(["--net", "--map-root-user", "sh", "-c", &script, "sh"])
        .args(["timeout", "--signal=KILL", &seconds.to_string()])
        .arg(program)
        .args(args)
        .current_dir(folder)
        .envs([("CARGO_MANIFEST_DIR", folder.as_os_str()), ("RUST_BACKTRACE", "0".as_ref())])
        .stdin(Stdio::null())
        .stdout(output.try_clone()?)
        .stderr(output)
        .status()?;
    let text = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    let refused = status.code() == Some(NO_NAMESPACE) || text.starts_with("unshare: ");
    ensure!(!refused, "cannot make a network namespace: {text}");
    Ok(text)
}

fn sent_packets(output: &str) -> bool {
    let counters = output.lines().last().and_then(|line| line.trim().strip_prefix("lo:"));
    counters.is_some_and(|counters| counters.split_whitespace().any(|count| count != "0"))
}

fn listed(output: &str) -> Vec<String> {
    output.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}

fn verdict(output: &str, name: &str) -> Option<std::result::Result<(), String>> {
    let says = |word| {
        ["", " - should panic"]
            .iter()
            .any(|note| output.contains(&format!("test {name}{note} ... {word}")))
    };
    if says("FAILED") {
        return Some(Err(reason(output, name)));
    }
    // What a test writes past libtest's capture can come between its name and its `ok`.
    let passed_alone = output.contains("\nrunning 1 test\n") && output.contains("ok. 1 passed");
    (says("ok") || passed_alone).then_some(Ok(()))
}

/// The first lines that a failed test printed, from its panic on.
fn reason(output: &str, name: &str) -> String {
    let (_, printed) = output.split_once(&format!("---- {name} stdout ----")).unwrap_or_default();
    let printed = printed.split("\n---- ").next().unwrap_or_default();
    let from_panic = printed.find("panicked").map_or(printed, |start| &printed[start..]);
    let lines = from_panic.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.take(2).collect::<Vec<_>>().join(" ").chars().take(240).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OUTPUT: &str = "\nrunning 4 tests\ntest a ... ok\ntest b - should panic ... ok\n\
        test a::c ... FAILED\n\nfailures:\n\n---- a::c stdout ----\nnoise\n\
        thread 'a::c' panicked at t.rs:1:1:\nno luck\nnote: more\n";

    #[test]
    fn only_the_last_line_tells_of_packets() {
        assert!(sent_packets("ok\n    lo:     104       2    0\n"));
        assert!(!sent_packets("lo: 1\n    lo:       0       0    0\n") && !sent_packets(""));
    }

    #[test]
    fn each_test_gets_its_own_verdict() {
        assert_eq!(verdict(OUTPUT, "a"), Some(Ok(())));
        assert_eq!(verdict(OUTPUT, "b"), Some(Ok(())));
        assert_eq!(verdict(OUTPUT, "a::c"), Some(Err("panicked at t.rs:1:1: no luck".to_owned())));
        assert_eq!(verdict(OUTPUT, "c"), None);
    }
}
