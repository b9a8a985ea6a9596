//! Replaces tokio in a project's whole dependency graph, without touching the project.
//!
//! The replacement is the project's own tokio with `sim-tokio`'s overlay laid over its runtime.
//! It is generated under the target folder, and cargo is told of it by `--config`:
//!
//! ```text
//! target/sim/                           the target folder of every swapped build
//! target/sim/swap/tokio-<version>-<id>  the generated package
//! target/sim/swap/project-<id>          lockfiles that follow the project's
//! target/sim/swap/config-<id>.toml      the patch, and other settings
//! target/sim/swap/rustc-<id>            the wrapper that instruments
//! target/sim/swap/hooks-<id>            what instrumented code is linked with
//! ```
//!
//! The ids keep apart the projects that share a target folder, and runs with other options.

mod config;
mod generators;
mod graph;
mod lockfile;
mod manifest;
mod package;
mod settings;
mod simulator;

use std::process::Command;

use cargo_metadata::Metadata;
use cargo_metadata::camino::{self, Utf8Path, Utf8PathBuf};

use self::config::Project;
use self::graph::Graph;
use self::lockfile::Lockfiles;
use self::package::Replacement;
use self::settings::Settings;
use self::simulator::Simulator;
use crate::args::{CargoArgs, Verb};
use crate::cargo::{self, Cargo};
use crate::error::{Error, Result};
use crate::files::{self, id};
use crate::instrument::{self, Script};
use crate::replay;

/// Keeps a folder out of backups.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

/// They decide which optional dependencies the build has, and so what there is to swap.
const FEATURE_OPTIONS: &[&str] = &["--features", "--all-features", "--no-default-features"];

/// A project made ready to build with tokio replaced.
pub struct Swap<'a> {
    args: &'a CargoArgs,
    pub cargo: Cargo,
    pub workspace: Metadata,
    pub target_dir: Utf8PathBuf,
    pub lockfiles: Lockfiles,
    config: Utf8PathBuf,
    pub is_instrumented: bool,
}

impl<'a> Swap<'a> {
    /// Generates what the build needs. A project that is refused is left as it was.
    pub fn prepare(args: &'a CargoArgs) -> Result<Self> {
        let cargo = Cargo::new(args)?;
        let workspace = cargo.workspace()?;
        let settings = Settings::of(&workspace)?;
        let target_dir = match args.value("--target-dir") {
            Some(folder) => camino::absolute_utf8(folder).map_err(Error::io("find", folder))?,
            None => workspace.target_directory.clone(),
        }
        .join("sim");
        let folder = target_dir.join("swap");
        let lockfile = cargo.lockfile(&workspace.workspace_root)?;
        let options = (args.only(FEATURE_OPTIONS), args.only(&["--config"]));
        let project = id((&workspace.workspace_root, &lockfile, options));
        let lockfiles = Lockfiles::new(&lockfile, &folder.join(format!("project-{project}")))?;
        let is_instrumented =
            settings.instrument && cargo.triples(args).iter().any(|it| it == instrument::TARGET);
        let config = Utf8PathBuf::new();
        let mut swap =
            Self { args, cargo, workspace, target_dir, lockfiles, config, is_instrumented };
        swap.generate(&folder, &settings)?;
        Ok(swap)
    }

    /// Completes a cargo subcommand with the swap and the user's arguments.
    pub fn apply(&self, command: &mut Command) {
        self.apply_with(command, &[]);
    }

    /// The same, with more values for `--config`. The last of those wins, so the user's go first.
    pub fn apply_with(&self, command: &mut Command, configs: &[String]) {
        command.args(self.args.only(&["--config"]));
        command.args(configs.iter().flat_map(|config| ["--config", config]));
        self.patch(command);
        command.arg("--target-dir").arg(&self.target_dir);
        command.args(self.args.except(&["--config", "--target-dir"]));
        command.env(replay::VARIABLE, replay::command(self.args));
        command.env_remove(sim_kernel::ambient::DESCENDANT_VARIABLE);
    }

    fn generate(&mut self, folder: &Utf8Path, settings: &Settings) -> Result<()> {
        let (stock, resolved) = self.resolve_stock()?;
        let simulator = Simulator::find(&stock)?;
        let tokio = simulator.supported_tokio(&stock)?;
        if self.args.verb == Verb::Run {
            stock.check_program_uses_tokio(self.args)?;
        }
        let replacement =
            tokio.map(|tokio| Replacement::new(folder, &stock, &resolved, tokio, &simulator));
        let project = Project::new(&self.cargo, &self.workspace, &self.target_dir, self.args);
        let script = || Script::new(&self.cargo.config, stock.own_crates(), folder);
        let script = self.is_instrumented.then(script).transpose()?;
        let config = project.render(
            &stock,
            &simulator,
            replacement.as_ref(),
            settings,
            script.as_ref().map(|script| &*script.path),
        )?;
        self.config = folder.join(format!("config-{}.toml", id(&config)));

        let target = self.target_dir.parent().expect("it ends in `sim`");
        let is_new = !target.exists();
        let _alone = files::lock(folder)?;
        if is_new {
            // Cargo tags only a folder that it has made itself.
            files::write(&target.join("CACHEDIR.TAG"), CACHE_TAG)?;
        }
        script.as_ref().map_or(Ok(()), Script::write)?;
        replacement.as_ref().map_or(Ok(()), Replacement::write)?;
        files::write(&self.config, config)?;
        self.lockfiles
            .save(&resolved, replacement.as_ref().filter(|_| project.can_be_patched()))?;
        replacement.as_ref().map_or(Ok(()), |replacement| self.check_in_use(replacement))
    }

    /// The project as plain cargo sees it, and the lockfile that cargo would leave.
    fn resolve_stock(&self) -> Result<(Graph, String)> {
        let may_write = !self.args.has("--locked") && !self.args.has("--frozen");
        let scratch = self.lockfiles.scratch(may_write)?;
        let mut command = self.resolve_command();
        // When it may not write, cargo can have the real lockfile, and name it in its errors.
        if may_write {
            self.cargo.redirect_lockfile(&mut command, scratch.path());
        }
        Ok((Graph::new(cargo::metadata(&mut command)?), scratch.read()?))
    }

    /// Cargo only warns of a patch that it does not use, and the tests would pass unsimulated.
    fn check_in_use(&self, replacement: &Replacement) -> Result<()> {
        let mut command = self.resolve_command();
        self.patch(&mut command);
        let swapped = Graph::new(cargo::metadata(&mut command)?);
        match swapped.tokios().find(|tokio| !replacement.is(tokio)) {
            Some(real) => Err(Error::SwapUnused(real.id.to_string())),
            None => Ok(()),
        }
    }

    fn resolve_command(&self) -> Command {
        let mut command = self.cargo.metadata_command();
        // Unfiltered, cargo would download the dependencies of every other platform.
        command.args(["--filter-platform", self.cargo.host()]);
        command.args(self.args.only(FEATURE_OPTIONS));
        command
    }

    fn patch(&self, command: &mut Command) {
        command.arg("--config").arg(&self.config);
        if self.is_instrumented {
            // It would outrank our wrapper, which calls it.
            command.env_remove("RUSTC_WRAPPER");
        }
        self.cargo.redirect_lockfile(command, &self.lockfiles.swapped());
    }
}
