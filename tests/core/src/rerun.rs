//! Runs a test of the current binary in a new process, as a user would, and reads its report.
//!
//! Such a *subject* is `#[ignore]`d, and misbehaves only when it is given a [`scenario`].

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, fs, thread};

/// What the subject has been asked to do. Empty unless another test started it.
pub fn scenario() -> String {
    // Only the host `test` has the real variables in its `environ`.
    sim_kernel::outside(|| {
        let all = fs::read("/proc/self/environ").unwrap();
        let value = all.split(|&byte| byte == 0).find_map(|it| it.strip_prefix(b"SCENARIO="));
        String::from_utf8_lossy(value.unwrap_or_default()).into_owned()
    })
}

/// A run that is being set up.
pub struct Rerun(pub Command);

impl Rerun {
    /// A run of the test with the full name `subject`.
    pub fn new(subject: &str, scenario: &str) -> Self {
        Self::program(env::current_exe().unwrap(), scenario).args([
            "--exact",
            subject,
            "--include-ignored",
        ])
    }

    /// A run of `program`, without the settings that the suite itself was given.
    pub fn program(program: impl AsRef<OsStr>, scenario: &str) -> Self {
        let mut command = Command::new(program);
        for (name, _) in env::vars_os() {
            let prefixes = ["SIM_", "NEXTEST", "RUST_TEST_", "RUST_BACKTRACE"];
            if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.env("SCENARIO", scenario).stdin(Stdio::null());
        Self(command)
    }

    /// A run of a line pasted into a shell.
    pub fn paste(line: &str, scenario: &str) -> Self {
        Self::program("sh", scenario).args(["-c", line])
    }

    /// Adds arguments.
    pub fn args(mut self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.0.args(arguments);
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// Runs it, and expects success.
    #[track_caller]
    pub fn passes(self) -> Report {
        self.ends(0)
    }

    /// Runs it, and expects a test to fail.
    #[track_caller]
    pub fn fails(self) -> Report {
        self.ends(101)
    }

    /// Runs it, and expects the exit status `code`.
    #[track_caller]
    pub fn ends(mut self, code: i32) -> Report {
        let output = self.0.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        Report(text)
    }
}

/// What a run printed: its stdout, then its stderr.
pub struct Report(pub String);

impl Report {
    /// Expects `text` somewhere.
    #[track_caller]
    pub fn has(&self, text: &str) -> &Self {
        assert!(self.0.contains(text), "no {text:?} in:\n{}", self.0);
        self
    }

    /// Expects `text` nowhere.
    #[track_caller]
    pub fn lacks(&self, text: &str) -> &Self {
        assert!(!self.0.contains(text), "{text:?} in:\n{}", self.0);
        self
    }

    /// What follows `marker` on each line that has it.
    pub fn after(&self, marker: &str) -> Vec<&str> {
        self.0.lines().filter_map(|line| Some(line.split_once(marker)?.1)).collect()
    }

    /// The one line to paste.
    #[track_caller]
    pub fn replay_line(&self) -> &str {
        let starts = |line: &&str| line.starts_with("SIM_SEED=") || line.starts_with("SIM_REPLAY=");
        let lines: Vec<_> = self.0.lines().filter(starts).collect();
        assert_eq!(lines.len(), 1, "{}", self.0);
        lines[0]
    }

    /// The failure, from its headline to the advice on replaying it.
    #[track_caller]
    pub fn failure(&self) -> &str {
        let rest = self.has("\nsim: seed ").0.split_once("\nsim: seed ").unwrap().1;
        rest.split("\n\nTo replay it:").next().unwrap()
    }
}

/// An empty folder that is removed when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    /// The calling test's folder. Its name needs quoting, as users' do.
    pub fn new() -> Self {
        let name = format!("sim's tests {} {:?}", process::id(), thread::current().id());
        let path = env::temp_dir().join(name);
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    /// The path of `name` in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.join(name)
    }

    /// Writes a file in the folder.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        fs::write(self.path(name), contents).unwrap();
        self.path(name)
    }
}

impl Default for Scratch {
    fn default() -> Self {
        Self::new()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}
