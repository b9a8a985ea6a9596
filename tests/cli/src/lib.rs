//! Throwaway projects on which to try `cargo sim` as a user would.
//!
//! They share one target folder, so the simulator and tokio are compiled once for them all, unless
//! a project changes the version or the features of a crate that those depend on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use cargo_metadata::{Message, Metadata, MetadataCommand};

/// The tokio of most projects. They all ask for the same features, to share its build.
pub const TOKIO: &str = r#"tokio = { version = "1", features = ["full"] }"#;

/// A test that can pass only on the swapped tokio.
pub const NAP: &str = r#"
    #[tokio::test]
    async fn nap() {
        assert!(sim::elapsed().as_secs() < 1);
        tokio::time::sleep(std::time::Duration::from_secs(600)).await;
        assert_eq!(sim::elapsed().as_secs(), 600);
    }
"#;

static REPOSITORY: LazyLock<Metadata> = LazyLock::new(|| {
    MetadataCommand::new().current_dir(env!("CARGO_MANIFEST_DIR")).no_deps().exec().unwrap()
});

static CARGO_SIM: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut build = Command::new(env!("CARGO"));
    // With the workspace and a test named, the features are those that are built already.
    build.args(["build", "--workspace", "--bin=cargo-sim", "--test=cli", "--message-format=json"]);
    build.current_dir(repository());
    let output = run(&mut build).succeeds().stdout;
    let program = Message::parse_stream(output.as_bytes()).find_map(|message| match message {
        Ok(Message::CompilerArtifact(it)) if it.target.is_bin() => it.executable,
        _ => None,
    });
    program.unwrap().into()
});

/// The root of this repository.
pub fn repository() -> &'static Path {
    REPOSITORY.workspace_root.as_std_path()
}

/// The folder that holds the projects and their builds.
pub fn scratch() -> PathBuf {
    REPOSITORY.target_directory.join("cli-tests").into()
}

/// The line that depends on this repository's simulator.
pub fn simulator() -> String {
    format!("async-sim = {{ path = {:?} }}", repository().join("runtime/sim"))
}

/// A manifest. `name` must be unique, for the shared target folder knows a package by it.
pub fn package(name: &str, dependencies: &str, dev_dependencies: &str) -> String {
    format!(
        "[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n\n\
         [dev-dependencies]\n{dev_dependencies}\n\n[dependencies]\n{dependencies}\n"
    )
}

/// What makes a manifest the root of a workspace that builds quickly.
pub const ROOT: &str = "
[workspace]
resolver = \"3\"
metadata.sim = { optimize = false, share-build-dir = true }

[profile.dev]
debug = false
incremental = false
";

/// A folder of files that cargo can be run in.
pub struct Project {
    /// Where it is.
    pub root: PathBuf,
    /// Its target folder: the shared one, unless a test changes it.
    pub target: PathBuf,
}

impl Project {
    /// An empty folder.
    pub fn empty(folder: &str) -> Self {
        let root = scratch().join("projects").join(folder);
        if root.exists() {
            fs::remove_dir_all(&root).unwrap();
        }
        fs::create_dir_all(&root).unwrap();
        Self { root, target: scratch().join("target") }
    }

    /// A locked library that has tokio, the simulator and [`NAP`].
    pub fn new(name: &str) -> Self {
        let project = Self::empty(name);
        project.file("Cargo.toml", &(package(name, TOKIO, &simulator()) + ROOT));
        project.file("src/lib.rs", NAP).lock();
        project
    }

    /// Writes a file.
    pub fn file(&self, path: &str, text: &str) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    /// Reads a file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    /// Replaces text in a file.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(old), "{path} lacks {old:?}");
        self.file(path, &text.replace(old, new))
    }

    /// Gives the project a lockfile, with this repository's versions where they fit.
    pub fn lock(&self) -> &Self {
        fs::copy(repository().join("Cargo.lock"), self.root.join("Cargo.lock")).unwrap();
        self.cargo(&["update", "--workspace"]).succeeds();
        self
    }

    /// Every file in the project, with its contents.
    pub fn snapshot(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let (mut files, mut folders) = (BTreeMap::new(), vec![self.root.clone()]);
        while let Some(folder) = folders.pop() {
            for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    folders.push(path.clone());
                }
                files.insert(path.clone(), fs::read(path).unwrap_or_default());
            }
        }
        files
    }

    /// A command that runs in the project, with `cargo sim` installed.
    pub fn command(&self, program: &str) -> Command {
        let path = env::var_os("PATH").unwrap();
        let path =
            CARGO_SIM.parent().map(Path::to_owned).into_iter().chain(env::split_paths(&path));
        let mut command = Command::new(program);
        for (name, _) in
            env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"SIM_"))
        {
            command.env_remove(name);
        }
        command.current_dir(&self.root).env("PATH", env::join_paths(path).unwrap());
        command.env("CARGO_TARGET_DIR", &self.target).env("CARGO_TERM_COLOR", "never");
        command
    }

    /// Runs plain cargo.
    pub fn cargo(&self, args: &[&str]) -> Finished {
        run(self.command(env!("CARGO")).args(args))
    }

    /// Runs `cargo sim`.
    pub fn sim(&self, args: &[&str]) -> Finished {
        run(self.sim_command().args(args))
    }

    /// `cargo sim`, by its path, since cargo would prefer one that is really installed.
    pub fn sim_command(&self) -> Command {
        self.command(CARGO_SIM.to_str().unwrap())
    }
}

/// Runs a command to its end.
pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let stdout = text(&output.stdout);
    Finished { code: output.status.code(), output: text(&output.stderr) + &stdout, stdout }
}

/// What a command did. Its checks show the output when they fail.
pub struct Finished {
    code: Option<i32>,
    /// Standard error, and then standard output.
    pub output: String,
    /// Standard output alone.
    pub stdout: String,
}

impl Finished {
    /// Checks that it succeeded.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Checks its exit code.
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit code of:\n{}", self.output);
        self
    }

    /// Checks that it printed `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.output.contains(text), "{text:?} is not in:\n{}", self.output);
        self
    }

    /// Checks that it did not print `text`.
    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(!self.output.contains(text), "{text:?} is in:\n{}", self.output);
        self
    }

    /// The line that replays the failure it reported.
    #[track_caller]
    pub fn replay_line(&self) -> &str {
        let line = self.output.lines().map(str::trim).find(|line| line.starts_with("SIM_SEED="));
        line.unwrap_or_else(|| panic!("no replay line in:\n{}", self.output))
    }
}
