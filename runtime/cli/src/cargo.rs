//! Runs the cargo that started us.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use cargo_metadata::Metadata;
use cargo_metadata::camino::{Utf8Path, Utf8PathBuf};
use cargo_metadata::semver::Version;

use crate::args::{CargoArgs, Verb};
use crate::cargo_config::CargoConfig;
use crate::error::{Error, Result};

/// The first cargo on which `resolver.lockfile-path` is stable.
const STABLE_LOCKFILE_PATH: (u64, u64) = (1, 97);

/// A cargo, and the options of the user's that bear on how it sees the project.
pub struct Cargo {
    pub config: CargoConfig,
    version: Version,
    host: String,
    project_options: Vec<String>,
}

impl Cargo {
    pub fn new(args: &CargoArgs) -> Result<Self> {
        let output = capture("version", command().args(["version", "--verbose"]))?;
        let field = |name| output.lines().find_map(|line| line.strip_prefix(name));
        let version = field("release: ").and_then(|release| release.parse().ok());
        let (Some(version), Some(host)) = (version, field("host: ")) else {
            return Err(Error::CargoOutput { command: "version", cause: output });
        };
        let mut project_options = args.only(&[
            "--manifest-path",
            "--config",
            "--color",
            "--offline",
            "--locked",
            "--frozen",
            "-Z",
        ]);
        if args.has(if args.verb == Verb::Nextest { "--cargo-quiet" } else { "--quiet" }) {
            project_options.push("--quiet".to_owned());
        }
        Ok(Self {
            config: CargoConfig::load(args),
            version,
            host: host.to_owned(),
            project_options,
        })
    }

    /// The triple of this machine.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// Those that `args` build for: at least one.
    pub fn triples(&self, args: &CargoArgs) -> Vec<String> {
        let named = self.config.targets(args);
        if named.is_empty() {
            return vec![self.host.clone()];
        }
        named.iter().map(|name| name.replace("host-tuple", &self.host)).collect()
    }

    /// The workspace's own packages. This resolves nothing and writes nothing.
    pub fn workspace(&self) -> Result<Metadata> {
        metadata(self.metadata_command().arg("--no-deps"))
    }

    /// A `cargo metadata` command, for [`metadata`].
    pub fn metadata_command(&self) -> Command {
        let mut command = command();
        command.args(["metadata", "--format-version=1"]).args(&self.project_options);
        command
    }

    /// Where plain cargo keeps the workspace's lockfile.
    pub fn lockfile(&self, workspace_root: &Utf8Path) -> Result<Utf8PathBuf> {
        match self.config.path(&["resolver", "lockfile-path"]).filter(|_| !self.is_older()) {
            Some(path) => {
                Utf8PathBuf::from_path_buf(path).map_err(|it| Error::NotUnicode(it.into()))
            }
            None => Ok(workspace_root.join("Cargo.lock")),
        }
    }

    /// An older cargo has to be unlocked for it, and would then heed the user's `[unstable]` too.
    pub fn can_redirect_lockfile(&self) -> bool {
        let is_unlocked = self.version.pre.contains("nightly")
            || env::var_os("RUSTC_BOOTSTRAP").is_some_and(|value| value == "1");
        !self.is_older() || is_unlocked || !self.config.has_unstable()
    }

    fn is_older(&self) -> bool {
        (self.version.major, self.version.minor) < STABLE_LOCKFILE_PATH
    }

    /// Makes a cargo subcommand read and write `lockfile` in place of the workspace's own, if
    /// that can be done.
    pub fn redirect_lockfile(&self, command: &mut Command, lockfile: &Utf8Path) {
        if !self.can_redirect_lockfile() {
            return;
        }
        let path = toml::Value::from(lockfile.as_str());
        command.arg("--config").arg(format!("resolver.lockfile-path={path}"));
        if self.is_older() {
            // Unlike RUSTC_BOOTSTRAP, this unlocks cargo alone and leaves rustc stable.
            command.env("__CARGO_TEST_CHANNEL_OVERRIDE_DO_NOT_USE_THIS", "nightly");
            // Not `-Z`, which nextest does not pass on to its `cargo metadata`.
            command.args(["--config", "unstable.lockfile-path=true"]);
        }
    }
}

/// Cargo, with no arguments yet.
pub fn command() -> Command {
    Command::new(env::var_os("CARGO").unwrap_or_else(|| OsString::from("cargo")))
}

/// Runs a `cargo metadata` command.
pub fn metadata(command: &mut Command) -> Result<Metadata> {
    serde_json::from_str(&capture("metadata", command)?)
        .map_err(|cause| Error::CargoOutput { command: "metadata", cause: cause.to_string() })
}

/// Becomes `command`, so that signals, the terminal and the exit code are its own.
pub fn hand_over(command: &mut Command) -> Error {
    let cause = command.exec();
    Error::io("run", command.get_program())(cause)
}

fn capture(name: &'static str, command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output();
    let output = output.map_err(Error::io("run", command.get_program()))?;
    if !output.status.success() {
        return Err(Error::Cargo(name));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lockfile_is_where_that_cargo_looks_for_it() {
        let option = "--config=resolver.lockfile-path='/locks/Cargo.lock'".into();
        let args = CargoArgs::parse(Verb::Test, &[option]).unwrap();
        for (minor, expected) in [(96, "/shop/Cargo.lock"), (97, "/locks/Cargo.lock")] {
            let cargo = Cargo { version: Version::new(1, minor, 0), ..Cargo::new(&args).unwrap() };
            assert_eq!(cargo.lockfile("/shop".into()).unwrap(), expected);
        }
    }
}
