//! What `/proc`, `/sys` and `/etc` say about a process and its machine.
//!
//! Metrics and health checks read these files, and send on what they find. The real ones would
//! differ between a run and its replay.

use std::fmt::Write;
use std::time::Duration;

use libc::pid_t;
use sim_kernel::{HostId, Rng, ambient, host, image};

use super::{Process, Thread, env};
use crate::clock::{self, Clock};
use crate::fs::{LAST_REAL_PID, MadeUp, PAGE_BYTES, is_within};

/// Every host has this much, and half of it is free.
pub(crate) const MEMORY_BYTES: u64 = 16 << 30;
/// Hosts share one heap, so what each uses of it is not known.
pub const RESIDENT_PAGES: u64 = 16 << 10;
const MAPPED_PAGES: u64 = 256 << 10;

/// What changes on the real machine from one run to the next, or holds a container's limits.
const RESTLESS: &str = "/proc/buddyinfo /proc/interrupts /proc/locks /proc/net /proc/pressure /proc/schedstat \
    /proc/slabinfo /proc/softirqs /proc/swaps /proc/sys/fs/file-nr /proc/sys/fs/inode-nr /proc/vmstat /proc/zoneinfo \
    /sys/block /sys/class/block /sys/class/hwmon /sys/class/net /sys/class/power_supply /sys/class/thermal \
    /sys/devices/system/cpu/cpufreq /sys/devices/system/node /sys/devices/virtual/block \
    /sys/devices/virtual/net /sys/fs/cgroup /proc/sys/fs/dentry-state /proc/sys/fs/inode-state";

/// Whether `path` is among those, or tells of a real process.
fn is_restless(path: &str) -> bool {
    let pid = path.strip_prefix("/proc/").and_then(|rest| rest.split('/').next()?.parse().ok());
    RESTLESS.split(' ').any(|top| is_within(path.as_bytes(), top.as_bytes()))
        || pid.is_some_and(|pid: u32| pid <= LAST_REAL_PID)
}

/// What stands at the canonical `path`.
pub fn supply(path: &[u8]) -> Option<MadeUp> {
    let path = str::from_utf8(path).ok().filter(|_| !ambient::is_on_machine())?;
    of_machine(path).or_else(|| {
        let (pid, name) = path.strip_prefix("/proc/")?.split_once('/')?;
        let process = Process::by_pid(pid.parse().ok()?).filter(|it| it.host == host::current())?;
        match name.strip_prefix("task/").map(|rest| rest.split_once('/').unwrap_or((rest, ""))) {
            None => of_process(&process, process.pid, name),
            Some((tid, name)) => {
                Some(match tid.parse().ok().filter(|tid| tids(&process).contains(tid)) {
                    Some(_) if name.is_empty() => directory(["comm", "stat", "statm", "status"]),
                    tid => tid
                        .and_then(|tid| of_process(&process, tid, name))
                        .unwrap_or(MadeUp::Missing),
                })
            }
        }
    })
}

fn of_machine(path: &str) -> Option<MadeUp> {
    let host = host::current();
    let (cores, uptime) = (host::cores(host), Clock::Monotonic.at(sim_kernel::clock::now()));
    let busy = || ticks(host::cpu_time(host));
    let text = match path {
        "/etc/hostname" | "/proc/sys/kernel/hostname" => host::name(host),
        "/etc/timezone" => "Etc/UTC".to_owned(),
        "/etc/localtime" => return Some(MadeUp::Link(b"/usr/share/zoneinfo/Etc/UTC".to_vec())),
        "/etc/machine-id" => uuid("machine", host.index() as u64).replace('-', ""),
        "/proc/sys/kernel/random/boot_id" => uuid("boot", crate::with(|os| os.processes.main(host).pid as u64)),
        "/proc/sys/kernel/random/uuid" => {
            let mut bytes = [0; 8];
            crate::entropy::fill(&mut bytes);
            uuid("uuid", u64::from_le_bytes(bytes))
        }
        "/proc/thread-self" => {
            let thread = Thread::current();
            return Some(MadeUp::Link(format!("{}/task/{}", thread.process.pid, thread.tid).into()));
        }
        "/proc/uptime" => format!("{:.2} 0.00", uptime.as_secs_f64()),
        "/proc/loadavg" => format!("0.00 0.00 0.00 1/1 {}", crate::current_pid()),
        "/proc/meminfo" => {
            let rows = [("MemTotal", 2), ("MemFree", 1), ("MemAvailable", 1)].into_iter();
            let unused = "Buffers Cached SwapCached Active Inactive SwapTotal SwapFree Dirty Writeback Mapped Shmem Slab SReclaimable Committed_AS VmallocTotal VmallocUsed VmallocChunk";
            let rows = rows.chain(unused.split(' ').map(|name| (name, 0)));
            lines(rows.map(|(name, halves)| format!("{name}: {} kB", halves * MEMORY_BYTES / 2048)))
        }
        "/proc/cpuinfo" => lines((0..cores).map(|core| {
            format!("processor\t: {core}\nmodel name\t: simulated\ncpu MHz\t\t: 3000.000\nphysical id\t: 0\ncore id\t\t: {core}\ncpu cores\t: {cores}\n")
        })),
        "/proc/stat" => {
            let (busy, all) = (busy(), ticks(uptime) * cores as u64);
            let row = |name, share| format!("{name} {} 0 0 {} 0 0 0 0 0 0", busy / share, all.saturating_sub(busy) / share);
            let each = (0..cores).map(|core| row(format!("cpu{core}"), cores as u64));
            let booted = clock::wall().saturating_sub(uptime).as_secs();
            let rest = format!("ctxt 0\nbtime {booted}\nprocesses 1\nprocs_running 1\nprocs_blocked 0");
            lines([row("cpu ".to_owned(), 1)].into_iter().chain(each).chain([rest]))
        }
        "/sys/devices/system/cpu/online" | "/sys/devices/system/cpu/possible" | "/sys/devices/system/cpu/present" => {
            if cores > 1 { format!("0-{}", cores - 1) } else { "0".to_owned() }
        }
        "/proc/." => {
            let names = "cpuinfo diskstats filesystems loadavg meminfo mounts net self stat sys uptime";
            let pids = crate::with(|os| os.processes.of_host(host)).into_iter().map(|it| it.pid.to_string());
            return Some(directory(names.split(' ').map(String::from).chain(pids)));
        }
        "/proc/net" => return Some(directory(["dev"])),
        "/proc/net/dev" => {
            let rows = ["lo", "eth0"].map(|name| format!("{name:>6}:{}", " 0".repeat(16)));
            lines(["Inter-| Receive | Transmit", " face |"].map(String::from).into_iter().chain(rows))
        }
        "/proc/diskstats" => return Some(MadeUp::File(Vec::new())),
        _ if is_restless(path) => return Some(MadeUp::Missing),
        // This tells aws-lc that it runs in a virtual machine, where it takes entropy from the
        // system. Otherwise it times the processor at every boot. It keeps the file mapped.
        "/dev/sysgenid" if sim_kernel::is_isolated() => return Some(MadeUp::File(vec![0; 4])),
        _ => return None,
    };
    Some(MadeUp::File((text + "\n").into()))
}

fn of_process(process: &Process, tid: pid_t, name: &str) -> Option<MadeUp> {
    let Process { pid, host, .. } = *process;
    let (parent, threads) = (process.parent.get(), tids(process).len());
    let command: String = host::name(host).chars().take(15).collect();
    let text = match name {
        "task" => return Some(directory(tids(process))),
        "cmdline" if process.is_linked() && host > HostId::TEST => {
            return Some(MadeUp::File(
                image::arguments(host)
                    .iter()
                    .flat_map(|it| it.to_bytes_with_nul())
                    .copied()
                    .collect(),
            ));
        }
        "environ" if process.is_linked() => {
            return Some(MadeUp::File(
                env::entries()?.iter().flat_map(|it| it.to_bytes_with_nul()).copied().collect(),
            ));
        }
        "comm" => command,
        "statm" => format!("{MAPPED_PAGES} {RESIDENT_PAGES} 0 0 0 {RESIDENT_PAGES} 0"),
        "stat" => {
            let used = ticks(host::cpu_time(host));
            let started = ticks(clock::uptime_at_start() + process.started.since_start());
            format!(
                "{tid} ({command}) R {parent} {pid} {pid} 0 -1 0 0 0 0 0 {used} 0 0 0 20 0 {threads} 0 {started} {} {RESIDENT_PAGES} {}{}",
                MAPPED_PAGES * PAGE_BYTES,
                u64::MAX,
                " 0".repeat(27),
            )
        }
        "status" => {
            let (user, group) = process.credentials();
            let mut text = format!(
                "Name:\t{command}\nState:\tR (running)\nTgid:\t{pid}\nPid:\t{tid}\nPPid:\t{parent}\nTracerPid:\t0\n\
                 Uid:\t{user}\t{user}\t{user}\t{user}\nGid:\t{group}\t{group}\t{group}\t{group}\nFDSize:\t64\nGroups:\t\n"
            );
            for (name, pages) in [
                ("VmPeak", MAPPED_PAGES),
                ("VmSize", MAPPED_PAGES),
                ("VmHWM", RESIDENT_PAGES),
                ("VmRSS", RESIDENT_PAGES),
            ] {
                let _ = writeln!(text, "{name}:\t{} kB", pages * PAGE_BYTES / 1024);
            }
            let sets = "SigPnd ShdPnd SigBlk SigIgn SigCgt CapInh CapPrm CapEff".split(' ');
            let sets = lines(sets.map(|name| format!("{name}:\t{:016x}", 0)));
            format!("{text}Threads:\t{threads}\nSigQ:\t0/0\n{sets}")
        }
        "io" => {
            let names = "rchar wchar syscr syscw read_bytes write_bytes cancelled_write_bytes";
            lines(names.split(' ').map(|name| format!("{name}: 0")))
        }
        "limits" => limits(process),
        "smaps" | "smaps_rollup" => {
            let [size, resident] =
                [MAPPED_PAGES, RESIDENT_PAGES].map(|pages| pages * PAGE_BYTES / 1024);
            format!(
                "00400000-40400000 rw-p 00000000 00:00 0 [heap]\nSize: {size} kB\nRss: {resident} kB\nPss: {resident} kB"
            )
        }
        "schedstat" => format!("{} 0 0", host::cpu_time(host).as_nanos()),
        "net" => return Some(MadeUp::Link(b"../net".into())),
        "sched" | "oom_score" => return Some(MadeUp::Missing),
        _ => return None,
    };
    Some(MadeUp::File((text + "\n").into()))
}

fn limits(process: &Process) -> String {
    let names = "cpu time:seconds,file size:bytes,data size:bytes,stack size:bytes,core file size:bytes,\
                 resident set:bytes,processes:processes,open files:files,locked memory:bytes,\
                 address space:bytes,file locks:locks,pending signals:signals,msgqueue size:bytes,\
                 nice priority:,realtime priority:,realtime timeout:us";
    let row = |name: &str, [soft, hard]: [String; 2], unit| {
        format!("{name:<25} {soft:<20} {hard:<20} {unit:<10}")
    };
    let text = |limit| {
        if limit == libc::RLIM_INFINITY { "unlimited".to_owned() } else { format!("{limit}") }
    };
    let rows = (0..).zip(names.split(',')).filter_map(|(resource, both)| {
        let (name, unit) = both.split_once(':')?;
        Some(row(&format!("Max {name}"), process.limit(resource).ok()?.map(text), unit))
    });
    lines(
        [row("Limit", ["Soft Limit", "Hard Limit"].map(String::from), "Units")]
            .into_iter()
            .chain(rows),
    )
}

/// There is always a main thread.
fn tids(process: &Process) -> Vec<pid_t> {
    let others = process.threads().into_iter().map(|thread| thread.tid);
    [process.pid].into_iter().chain(others.filter(|&tid| tid != process.pid)).collect()
}

fn directory(names: impl IntoIterator<Item: ToString>) -> MadeUp {
    MadeUp::Directory(names.into_iter().map(|name| name.to_string().into()).collect())
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.collect::<Vec<_>>().join("\n")
}

/// In `_SC_CLK_TCK`.
pub fn ticks(time: Duration) -> u64 {
    time.as_millis() as u64 / 10
}

fn uuid(concern: &str, number: u64) -> String {
    let mut stream = Rng::salted(concern, number);
    let [a, b, c, d, e] = [32, 16, 12, 14, 48].map(|bits| stream.next_u64() >> (64 - bits));
    format!("{a:08x}-{b:04x}-4{c:03x}-{:04x}-{e:012x}", d | 0x8000)
}
