//! The programs that the tests run.

use std::io::Write;
use std::path::Path;
use std::process::Command;

/// `c/linux.c`, linked dynamically.
pub const DYNAMIC: &str = concat!(env!("OUT_DIR"), "/dynamic");
/// The same, linked statically.
pub const STATIC: &str = concat!(env!("OUT_DIR"), "/static");

/// A command of these words.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> Command {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// A command that runs `script` in the shell.
pub fn shell(script: &str) -> Command {
    command(["sh", "-c", script])
}

/// What `command` prints. It must succeed.
#[track_caller]
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let [printed, errors] =
        [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    assert!(output.status.success(), "{command:?}: {}\n{printed}{errors}", output.status);
    printed.into()
}

/// Whether the calling test has to be skipped for lack of `program`. If so it says how to get it.
pub fn lacks(program: &str, package: &str) -> bool {
    let is_missing = !Path::new(program).exists();
    if is_missing {
        let test = std::thread::current();
        let test = test.name().unwrap_or("a test");
        // Not `eprintln!`, which the harness would capture.
        let _ = writeln!(
            std::io::stderr(),
            "skipped {test}: no {program}; `apt-get install {package}`"
        );
    }
    is_missing
}
