//! What programs read about their machine and themselves: `/proc`, `/sys`, and who is who in `/etc`.
//!
//! This adds to what `sim-os` makes up for every process. Anything else in `/proc` and `/sys` is
//! missing, so it is the same on every real machine.

use std::ffi::CString;
use std::fmt::Write;

use sim_kernel::host;
use sim_os::clock::Clock;
use sim_os::fs::{MadeUp, PAGE_BYTES};
use sim_os::process::about::{self, RESIDENT_PAGES};
use sim_os::process::{PROGRAM_USER as USER, Process};

use crate::program::{Phase, Program};
use crate::roster;

const RESIDENT_KIB: u64 = RESIDENT_PAGES * PAGE_BYTES / 1024;

const OF_A_PROCESS: [&str; 15] = [
    "cgroup",
    "cmdline",
    "comm",
    "cwd",
    "environ",
    "exe",
    "fd",
    "maps",
    "mountinfo",
    "mounts",
    "root",
    "stat",
    "statm",
    "status",
    "task",
];

/// Files of one line. The folders above them exist too.
const SETTINGS: [(&str, &str); 13] = [
    ("/proc/filesystems", "\text4"),
    ("/proc/mounts", "/dev/root / ext4 rw,relatime 0 0"),
    ("/proc/sys/fs/file-max", "1048576"),
    ("/proc/sys/kernel/cap_last_cap", "40"),
    ("/proc/sys/kernel/ngroups_max", "65536"),
    ("/proc/sys/kernel/ostype", "Linux"),
    ("/proc/sys/kernel/random/poolsize", "256"),
    ("/proc/sys/kernel/threads-max", "65536"),
    ("/proc/sys/net/core/somaxconn", "4096"),
    ("/proc/sys/vm/max_map_count", "65530"),
    ("/proc/sys/vm/overcommit_memory", "1"),
    ("/sys/devices/system/cpu/kernel_max", "65535"),
    ("/sys/kernel/mm/transparent_hugepage/enabled", "always madvise [never]"),
];

/// A [`Supplier`](sim_os::fs::Supplier).
pub(crate) fn supply(path: &[u8]) -> Option<MadeUp> {
    if Process::current().is_linked() {
        return None;
    }
    let path = String::from_utf8_lossy(path);
    let names: Vec<_> = path.split('/').skip(1).collect();
    Some(match names[..] {
        ["etc", "passwd"] => file(format!(
            "root:x:0:0:root:/root:/bin/sh\nsim:x:{USER}:{USER}:sim:/tmp:/bin/sh\n\
             nobody:x:65534:65534:nobody:/nonexistent:/bin/false\n"
        )),
        ["etc", "group"] => file(format!("root:x:0:\nsim:x:{USER}:\nnogroup:x:65534:\n")),
        ["etc", "nsswitch.conf"] => file("passwd: files\ngroup: files\nhosts: files dns\n"),
        ["dev", "tty" | "console" | "ptmx" | "log"] => MadeUp::Missing,
        ["etc" | "dev", ..] | ["proc"] | ["proc", "self"] => return None,

        ["proc", pid, ref rest @ ..] if let Ok(pid) = pid.parse() => {
            match roster::find(pid).filter(|program| program.process.host == host::current()) {
                Some(program) => of_process(&program, rest)?,
                None => MadeUp::Missing,
            }
        }
        _ => about::supply(path.as_bytes()).unwrap_or_else(|| setting(&path)),
    })
}

fn setting(path: &str) -> MadeUp {
    if let Some((_, line)) = SETTINGS.iter().find(|(known, _)| *known == path) {
        return file(format!("{line}\n"));
    }
    let below = |(known, _): &(&'static str, _)| {
        known.strip_prefix(path)?.strip_prefix('/')?.split('/').next()
    };
    let mut names: Vec<_> = SETTINGS.iter().filter_map(below).collect();
    names.dedup();
    if names.is_empty() { MadeUp::Missing } else { directory(names) }
}

/// What is at `names` below the folder of `program`, unless `sim-os` knows.
fn of_process(program: &Program, names: &[&str]) -> Option<MadeUp> {
    let (process, loaded) = (&program.process, program.loaded.borrow().clone());
    let (pid, parent, name) = (process.pid, process.parent.get(), loaded.name());
    let (threads, name) = (program.members.borrow().clone(), &name[..name.floor_char_boundary(15)]);
    let state = match program.phase() {
        Phase::Stopped => "T (stopped)",
        _ if pid == Process::current().pid => "R (running)",
        _ => "S (sleeping)",
    };
    let list = |strings: &[CString]| {
        file(strings.iter().flat_map(|it| it.as_bytes_with_nul()).copied().collect::<Vec<_>>())
    };
    Some(match *names {
        [] => directory(OF_A_PROCESS),
        ["fd" | "cwd", ..] | ["limits" | "io"] => return None,
        ["root"] => MadeUp::Link(b"/".into()),
        ["exe"] => MadeUp::Link(loaded.executable.clone()),
        ["cmdline"] => list(&loaded.invocation.arguments),
        ["environ"] => list(&loaded.invocation.environment),
        ["comm"] => file(format!("{name}\n")),
        ["mounts"] => setting("/proc/mounts"),
        ["mountinfo"] => file("1 0 8:1 / / rw,relatime - ext4 /dev/root rw\n"),
        ["cgroup"] => file("0::/\n"),
        ["maps"] => file(maps(program)?),
        ["statm"] => file(format!("{0} {0} 0 0 0 {0} 0\n", RESIDENT_PAGES)),
        ["stat"] => {
            let (group, session) = (process.family.group.get(), process.family.session.get());
            let used = about::ticks(process.cpu.used());
            let started = about::ticks(Clock::Monotonic.at(program.began));
            file(format!(
                "{pid} ({name}) {} {parent} {group} {session} 0 -1 0 0 0 0 0 {used} 0 0 0 20 0 {} 0 {started} {} {} {} 0 0 {}{}\n",
                &state[..1],
                threads.len(),
                RESIDENT_KIB << 10,
                RESIDENT_PAGES,
                u64::MAX,
                loaded.stack,
                " 0".repeat(24),
            ))
        }
        ["status"] => file(format!(
            "Name:\t{name}\nState:\t{state}\nTgid:\t{pid}\nPid:\t{pid}\nPPid:\t{parent}\nTracerPid:\t0\n\
             Uid:\t{USER}\t{USER}\t{USER}\t{USER}\nGid:\t{USER}\t{USER}\t{USER}\t{USER}\n\
             VmSize:\t{RESIDENT_KIB} kB\nVmRSS:\t{RESIDENT_KIB} kB\nThreads:\t{}\n",
            threads.len()
        )),
        ["task"] => directory(threads.keys().map(ToString::to_string)),
        ["task", tid] if tid.parse().is_ok_and(|tid| threads.contains_key(&tid)) => {
            directory(["comm", "stat", "status"])
        }
        ["task", _, name @ ("comm" | "stat" | "status")] => return of_process(program, &[name]),
        _ => MadeUp::Missing,
    })
}

/// The real mappings, without the real machine's devices, inodes and descriptors.
fn maps(program: &Program) -> Option<String> {
    let real = program.members.borrow().values().next()?.tracee.real_maps().ok()?;
    let mut shown = String::new();
    for line in sim_kernel::outside(|| String::from_utf8_lossy(&real)).lines() {
        let mut fields = line.splitn(6, ' ');
        let [range, access, offset, _, inode, name] =
            [(); 6].map(|()| fields.next().unwrap_or_default().trim());
        let is_temporary =
            ["(deleted)", "/sim-run-", "/sim-prepared-"].iter().any(|mark| name.contains(mark));
        let name = if is_temporary { "" } else { name };
        if !name.starts_with("[v") {
            let _ = writeln!(
                shown,
                "{range} {access} {offset} 00:00 {} {name}",
                u8::from(inode != "0")
            );
        }
    }
    Some(shown)
}

fn file(bytes: impl Into<Vec<u8>>) -> MadeUp {
    MadeUp::File(bytes.into())
}

fn directory(names: impl IntoIterator<Item: Into<Vec<u8>>>) -> MadeUp {
    MadeUp::Directory(names.into_iter().map(Into::into).collect())
}
