//! Instruments a build, so that the simulator can count its work and switch at its atomics.
//!
//! Cargo calls the compiler through `wrapper.rs`, which adds two of LLVM's passes. One turns atomic
//! instructions into calls of `atomics.s`. The other puts a marker into every basic block, without
//! using a register. Once an executable is linked, `patch.rs` makes each marker add the weight of
//! its block to a count of the thread's, by way of `counters.s`.

mod blocks;
mod chains;
mod patch;
pub mod weights;
pub mod wrapper;

use std::collections::BTreeSet;
use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use cargo_metadata::camino::{Utf8Path, Utf8PathBuf};

use crate::cargo_config::CargoConfig;
use crate::error::{Error, Result};
use crate::files;

/// The only one whose code can be patched.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

/// The objects that instrumented code is linked with, and their assembly.
const HOOKS: [(&str, &str); 2] =
    [("atomics", include_str!("atomics.s")), ("counters", include_str!("counters.s"))];

/// The code that decides what becomes of an executable. When it changes, all are built anew.
const RECIPE: [&str; 5] = [
    include_str!("blocks.rs"),
    include_str!("chains.rs"),
    include_str!("patch.rs"),
    include_str!("weights.rs"),
    include_str!("wrapper.rs"),
];

/// What is to be cargo's `rustc-wrapper`.
pub struct Script {
    /// It is named after its text, since another run may need another.
    pub path: Utf8PathBuf,
    text: String,
    rustc: String,
    hooks: Utf8PathBuf,
}

impl Script {
    /// `own` names the workspace's crates.
    pub fn new(config: &CargoConfig, own: BTreeSet<String>, folder: &Utf8Path) -> Result<Self> {
        let rustc = config.program("RUSTC", "rustc").unwrap_or_else(|| "rustc".to_owned());
        let version = run(Command::new(&rustc).arg("-vV"))?;
        let id = files::id((version, HOOKS, RECIPE, env!("CARGO_PKG_VERSION")));
        let hooks = folder.join(format!("hooks-{id}"));

        let this = env::current_exe().map_err(Error::io("find", "cargo-sim"))?;
        let own = Vec::from_iter(own).join(",");
        let words = [this.display().to_string(), "wrap-rustc".into(), hooks.to_string(), own];
        let theirs = config.program("RUSTC_WRAPPER", "rustc-wrapper");
        let line = shlex::try_join(words.iter().chain(&theirs).map(String::as_str));
        let text = format!("#!/bin/sh\nexec {} \"$@\"\n", line.expect("paths hold no NUL"));
        Ok(Self { path: folder.join(format!("rustc-{}", files::id(&text))), text, rustc, hooks })
    }

    /// Makes it and all that it needs. The caller has locked the folder.
    pub fn write(&self) -> Result<()> {
        if !self.hooks.join(wrapper::ARCHIVE).exists() {
            build_hooks(&self.rustc, &self.hooks)?;
        }
        files::write(&self.path, &self.text)?;
        fs::set_permissions(&self.path, Permissions::from_mode(0o755))
            .map_err(Error::io("write", &self.path))
    }
}

/// Compiling them with the passes also shows whether this compiler has those.
fn build_hooks(rustc: &str, folder: &Utf8Path) -> Result<()> {
    for (name, assembly) in HOOKS {
        let source = format!("#![no_std]\ncore::arch::global_asm!(r#\"{assembly}\"#);\n");
        let path = folder.join(format!("{name}.rs"));
        files::write(&path, source)?;
        let mut command = Command::new(rustc);
        command.args(["--edition=2021", "--crate-type=lib", "--emit=obj", "--target", TARGET]);
        run(command.args(wrapper::FLAGS).arg("--out-dir").args([folder, &path]))?;
    }
    run(Command::new("ar").args(["crs", wrapper::ARCHIVE, "atomics.o"]).current_dir(folder))
        .map(drop)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.stdin(Stdio::null()).output();
    let output = output.map_err(Error::io("run", command.get_program()))?;
    if !output.status.success() {
        let program = command.get_program().display().to_string();
        let said = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        return Err(Error::NoInstrumentation { program, said });
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
