//! What the harness knows of libtest, which runs the `#[test]` around it.

use std::cell::RefCell;
use std::process::Command;
use std::{env, fmt, thread};

use crate::spec::Origin;

thread_local! {
    /// The simulated tests that this thread has called.
    static CALLS: RefCell<Vec<&'static str>> = const { RefCell::new(Vec::new()) };
}

/// One call of a simulated test, among all that a `#[test]` makes.
#[derive(Clone, Copy)]
pub(crate) struct Call {
    path: &'static str,
    number: usize,
}

impl Call {
    /// Counts the call that is beginning.
    pub(crate) fn begin(origin: &Origin) -> Self {
        CALLS.with_borrow_mut(|calls| calls.push(origin.path()));
        Self::latest(origin)
    }

    fn latest(origin: &Origin) -> Self {
        let path = origin.path();
        let number = CALLS.with_borrow(|calls| calls.iter().filter(|it| **it == path).count());
        Self { path, number }
    }
}

/// Always of the same length for a test.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:010} {}", self.number, self.path)
    }
}

/// The `#[test]` that is running on this thread.
pub(crate) struct Test {
    pub(crate) name: String,
    /// Where a process that runs it again is to stop.
    pub(crate) call: Call,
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
    /// wrapped. Some of those move the body to another thread; then the function's path serves.
    pub(crate) fn current(origin: &Origin) -> Self {
        let thread = thread::current();
        let is_a_test =
            |name: &&str| *name == origin.function() || names().iter().any(|it| it == name);
        let name = thread.name().filter(is_a_test).unwrap_or(origin.function());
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
        Self { name: name.to_owned(), call: Call::latest(origin), arguments }
    }

    /// The arguments that make the binary run this test alone. They are the same however the
    /// test was asked for.
    pub(crate) fn alone(&self) -> [&str; 5] {
        ["--exact", &self.name, "--include-ignored", "--nocapture", "--test-threads=1"]
    }
}

/// Those of all the tests in this binary.
pub(crate) fn names() -> Vec<String> {
    let listed = Command::new("/proc/self/exe").args(["--list", "--include-ignored"]).output();
    let listed = listed.map(|output| output.stdout).unwrap_or_default();
    let text = String::from_utf8_lossy(&listed);
    text.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}
