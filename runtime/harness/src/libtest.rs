//! What the harness knows of libtest, which runs the `#[test]` around it.

use std::process::Command;
use std::{env, thread};

use crate::spec::Origin;

/// The `#[test]` that is running on this thread.
pub(crate) struct Test {
    pub(crate) name: String,
    pub(crate) arguments: Arguments,
}

/// What libtest was asked to do.
pub(crate) struct Arguments {
    pub(crate) include_ignored: bool,
    /// The user watches the output as it comes.
    pub(crate) live_output: bool,
    /// The user typed this test's full name.
    pub(crate) by_name: bool,
}

impl Test {
    /// libtest names a test's thread after it, which holds whatever macros have renamed or
    /// wrapped. Some of those move the body to a nameless thread; then the function's path serves.
    pub(crate) fn current(origin: &Origin) -> Self {
        let thread = thread::current();
        let name = thread.name().filter(|&name| name != "main").unwrap_or(origin.function());
        let given = |word: &str| env::args_os().skip(1).any(|argument| argument == word);
        // nextest passes a name and `--nocapture` of its own accord, and captures by itself.
        let typed = env::var_os("NEXTEST").is_none();
        let uncaptured = given("--nocapture")
            || given("--no-capture")
            || env::var_os("RUST_TEST_NOCAPTURE").is_some_and(|value| value != "0");
        let arguments = Arguments {
            include_ignored: given("--ignored") || given("--include-ignored"),
            live_output: typed && uncaptured,
            by_name: typed && given(name),
        };
        Self { name: name.to_owned(), arguments }
    }

    /// The arguments that make the binary run this test alone. They are the same however the
    /// test was asked for.
    pub(crate) fn alone<'a>(&'a self, origin: &Origin) -> [&'a str; 6] {
        let names = [&self.name, origin.function()];
        ["--exact", names[0], names[1], "--include-ignored", "--nocapture", "--test-threads=1"]
    }
}

/// Those of all the tests in this binary.
pub(crate) fn names() -> Vec<String> {
    let listed = Command::new("/proc/self/exe").args(["--list", "--include-ignored"]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let text = String::from_utf8_lossy(&listed);
    text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}
