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

use std::env;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use cargo_metadata::Metadata;
use cargo_metadata::camino::Utf8Path;

use crate::cargo_config::CargoConfig;
use crate::error::{Error, Result};
use crate::files;

/// The only one whose code can be patched.
pub const TARGET: &str = "x86_64-unknown-linux-gnu";

/// The objects that instrumented code is linked with, and their assembly.
const HOOKS: [(&str, &str); 2] =
    [("atomics", include_str!("atomics.s")), ("counters", include_str!("counters.s"))];

/// Makes what an instrumented build needs, under `folder`, which the caller has locked. `script`
/// is to be cargo's `rustc-wrapper`.
pub fn prepare(
    config: &CargoConfig,
    workspace: &Metadata,
    folder: &Utf8Path,
    script: &Utf8Path,
) -> Result<()> {
    let rustc = config.program("RUSTC", "rustc").unwrap_or_else(|| "rustc".to_owned());
    let version = run(Command::new(&rustc).arg("-vV"))?;
    let id = files::id((version, HOOKS, wrapper::FLAGS, env!("CARGO_PKG_VERSION")));
    let hooks = folder.join(format!("hooks-{id}"));
    if !hooks.join(wrapper::ARCHIVE).exists() {
        build_hooks(&rustc, &hooks)?;
    }

    let targets = workspace.packages.iter().flat_map(|package| &package.targets);
    let own: Vec<_> = targets.map(|target| target.name.replace('-', "_")).collect();
    let this = env::current_exe().map_err(Error::io("find", "cargo-sim"))?;
    let words = [this.display().to_string(), "wrap-rustc".into(), hooks.into(), own.join(",")];
    let theirs = config.program("RUSTC_WRAPPER", "rustc-wrapper");
    let line = shlex::try_join(words.iter().chain(&theirs).map(String::as_str));
    let line = line.expect("paths hold no NUL");
    files::write(script, format!("#!/bin/sh\nexec {line} \"$@\"\n"))?;
    fs::set_permissions(script, Permissions::from_mode(0o755)).map_err(Error::io("write", script))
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
