//! What cargo runs in place of the compiler.
//!
//! How a crate is compiled depends on that crate alone, so projects can share a target folder.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::{env, fs};

use super::{TARGET, patch};
use crate::cargo::hand_over;
use crate::error::{Error, Result};

pub(super) const ARCHIVE: &str = "libsim_atomics.a";

pub(super) const FLAGS: [&str; 9] = [
    "-Cpasses=function(tsan) sancov-module",
    "-Cllvm-args=-tsan-instrument-memory-accesses=0",
    "-Cllvm-args=-tsan-instrument-func-entry-exit=0",
    "-Cllvm-args=-tsan-instrument-memintrinsics=0",
    "-Cllvm-args=-sanitizer-coverage-level=2",
    "-Cllvm-args=-sanitizer-coverage-inline-8bit-counters",
    "-Cllvm-args=-sanitizer-coverage-prune-blocks=0",
    "-Cllvm-args=-sanitizer-coverage-drop-ctors",
    // A marker may become a call.
    "-Cno-redzone",
];

/// With full RELRO rustc calls through a table, which is slower, and which each boot has to copy.
/// The linker is still to bind everything at the start.
const DIRECT_CALLS: [&str; 2] = ["-Crelro-level=partial", "-Clink-arg=-Wl,-z,now"];

const SIMULATOR: [&str; 9] = [
    "async-sim",
    "sim-harness",
    "sim-image",
    "sim-kernel",
    "sim-libc",
    "sim-os",
    "sim-probes",
    "sim-ptrace",
    "sim-tokio",
];

/// Nearly every project has these, and only at build time.
const BUILD_TOOLS: [&str; 5] = ["autocfg", "cc", "proc-macro2", "quote", "syn"];

/// The compiler's arguments.
struct Arguments(Vec<String>);

impl Arguments {
    /// Cargo puts them in a file when they are many.
    fn read(words: &[OsString]) -> Self {
        let words = words.iter().map(|word| word.to_string_lossy());
        let expanded =
            words.flat_map(|word| match word.strip_prefix('@').map(fs::read_to_string) {
                Some(Ok(text)) => text.lines().map(str::to_owned).collect(),
                _ => vec![word.into_owned()],
            });
        Self(expanded.collect())
    }

    /// Each value of an option, whether it is a word of its own or not.
    fn values(&self, option: &str) -> impl Iterator<Item = &str> {
        self.0.iter().enumerate().filter_map(move |(place, word)| {
            match word.strip_prefix(option)? {
                "" => self.0.get(place + 1).map(String::as_str),
                rest => Some(rest.trim_start_matches('=')),
            }
        })
    }

    fn has(&self, option: &str, value: &str) -> bool {
        self.values(option).any(|list| list.split(',').any(|item| item == value))
    }

    fn codegen(&self, key: &str) -> Option<&str> {
        self.values("-C").filter_map(|pair| pair.strip_prefix(key)?.strip_prefix('=')).last()
    }

    fn is_executable(&self) -> bool {
        self.values("--crate-type").all(|kind| kind == "bin")
    }

    fn is_for_build_time(&self, package: &str, name: &str) -> bool {
        self.has("--extern", "proc_macro")
            || name.starts_with("build_script_")
            || BUILD_TOOLS.contains(&package)
    }
}

/// The words are the folder of the hooks, the workspace's crates, and the compiler's command.
pub fn run(words: &[OsString]) -> Result<ExitCode> {
    let [hooks, own, program, rest @ ..] = words else { panic!("only the script calls this") };
    let (hooks, arguments) = (Path::new(hooks), Arguments::read(rest));
    let mut rustc = Command::new(program);
    rustc.args(rest);
    if arguments.0.last().is_some_and(|last| last == "-vV") {
        // Cargo builds everything anew for another compiler.
        let code = status(&mut rustc)?;
        println!("instrumented: {}", hooks.file_name().unwrap_or_default().display());
        return Ok(code);
    }
    // A build script that tries the compiler out has no crate, and one that runs cargo may have any target.
    let [package, name] = ["CARGO_PKG_NAME", "CARGO_CRATE_NAME"].map(|name| env::var(name).ok());
    let target = arguments.values("--target").last();
    let is_ours = target.map_or(cfg!(target_arch = "x86_64"), |target| target == TARGET);
    let (Some(package), Some(name), true) = (package, name, is_ours) else {
        return Err(hand_over(&mut rustc));
    };
    let level = arguments.codegen("opt-level").unwrap_or("0");
    rustc.arg("-Clinker-plugin-lto=no").args(DIRECT_CALLS);
    if SIMULATOR.contains(&&*package) {
        if !matches!(level, "2" | "3") {
            // Other crates would take its copies of std's atomics in place of their own.
            rustc.env("RUSTC_BOOTSTRAP", &name).arg("-Zshare-generics=no");
        }
        return Err(hand_over(&mut rustc));
    }
    // Optimising after the passes, as LTO does, would give other code than a plain build's.
    rustc.arg("-Clto=off");
    if arguments.is_for_build_time(&package, &name) {
        return Err(hand_over(&mut rustc));
    }

    rustc.args(FLAGS);
    if level != "0" && arguments.codegen("incremental").is_none() {
        // That makes up for the inlining between units that is lost with LTO.
        rustc.arg("-Ccodegen-units=1");
    }
    rustc.arg(format!("-Lnative={}", hooks.display())).arg("-lstatic=sim_atomics");
    if !arguments.is_executable() || !arguments.has("--emit", "link") {
        return Err(hand_over(&mut rustc));
    }
    if matches!(arguments.codegen("strip"), Some("symbols")) {
        rustc.arg("-Cstrip=debuginfo");
    }
    rustc.arg(format!("-Clink-arg={}", hooks.join("counters.o").display()));
    rustc
        .arg("-Clink-arg=-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp,--wrap=bcmp");
    let code = status(&mut rustc)?;
    if code == ExitCode::SUCCESS {
        let folder = Path::new(arguments.values("--out-dir").last().unwrap_or("."));
        let path = folder.join(name + arguments.codegen("extra-filename").unwrap_or_default());
        let own = own.to_string_lossy();
        patch::executable(&path, &own.split(',').collect::<Vec<_>>(), level != "0")?;
    }
    Ok(code)
}

fn status(command: &mut Command) -> Result<ExitCode> {
    let status = command.status().map_err(Error::io("run", command.get_program()))?;
    let code = status.code().or(status.signal().map(|signal| 128 + signal));
    Ok(ExitCode::from(code.unwrap_or(1) as u8))
}
