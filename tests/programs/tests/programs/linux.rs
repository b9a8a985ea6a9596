//! A program sees what it would on Linux, and nothing that the seed did not choose.

use std::collections::BTreeSet;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use sim::{Builder, Cpu};
use sim_program_tests::{DYNAMIC, STATIC, command, output, shell};
use sim_tests::rerun::Scratch;

use crate::{SECOND, simulated};

fn agrees_with_linux(scene: &str) {
    for program in [DYNAMIC, STATIC] {
        let real = output(&mut command([program, scene]));
        for seed in 0..5 {
            assert_eq!(simulated(seed, command([program, scene])), real, "{program}, seed {seed}");
        }
    }
}

#[test]
fn threads() {
    agrees_with_linux("threads");
}

#[test]
fn children() {
    agrees_with_linux("children");
}

#[test]
fn signals() {
    agrees_with_linux("signals");
    agrees_with_linux("handlers");
    agrees_with_linux("recover");
    assert_eq!(simulated(0, command([STATIC, "recover", "1"])), "recover\n");
}

#[test]
fn proc_lists_the_hosts_programs() {
    assert_eq!(
        simulated(0, shell("sleep 9 & sleep 1; cat /proc/[0-9]*/comm; kill $!")),
        "sh\nsleep\n"
    );
}

#[test]
fn timers_on_cpu_time() {
    let scene = || command([STATIC, "cpu_timers"]);
    assert_eq!(simulated(0, scene()), output(&mut scene()));
}

#[test]
fn a_loop_that_waits_without_a_call_ends_and_replays() {
    let real = output(&mut command([DYNAMIC, "spins"]));
    for (seed, cores) in [(0, 1), (1, 2), (2, 2)] {
        let body = || async move {
            let host = sim::host("box").cores(cores).start();
            (crate::on(&host, || output(&mut command([DYNAMIC, "spins"]))).await, sim::elapsed())
        };
        let [first, second] = [(); 2].map(|()| Builder::new().seed(seed).run(body).unwrap());
        assert_eq!(first.0, real);
        assert_eq!(first, second);
    }
}

#[test]
fn a_signal_that_overflows_the_alternate_stack_kills() {
    let end = || command([STATIC, "cramped"]).output().unwrap().status.signal();
    let simulated = Builder::new().run(|| async { end() }).unwrap();
    assert_eq!([end(), simulated], [Some(libc::SIGSEGV); 2]);
}

#[test]
fn a_timeout_runs_on_through_a_stop() {
    assert!(simulated(0, command([STATIC, "stopped"])).ends_with("= 20 \n"));
}

#[sim::test(seeds = 1)]
async fn a_slow_clock_never_goes_back() {
    let host = sim::host("box").start();
    host.set_clock_drift(-0.5);
    crate::on(&host, || output(&mut command([DYNAMIC, "steady"]))).await;
}

#[test]
fn shared_memory_and_mapped_files() {
    agrees_with_linux("memory");
}

#[test]
fn a_mapping_of_a_real_file_shows_what_the_host_writes() {
    let scratch = Scratch::new();
    scratch.write("data", "a");
    let folder = scratch.path("");
    let run = || command(["env", "-C", folder.to_str().unwrap(), DYNAMIC, "follow"]);
    assert_eq!(simulated(0, run()), output(&mut run()));
}

#[test]
fn passed_descriptors() {
    agrees_with_linux("descriptors");
}

#[test]
fn a_shell_and_its_tools() {
    let script = r#"
        seq 1000 | grep 7 | sort -rn | tee all | head -3 | tr '\n' ' '
        yes | head -1; wc -l < all
        printf '#!/bin/sh -e\necho "$0" "$@"\n' > script && chmod +x script && ./script a 'b c'
        cp /bin/echo copy && ./copy copied
        mkfifo fifo; echo through > fifo & cat fifo; wait
        timeout 0.05 sleep 100; echo $?
        tar cf - all | gzip | gunzip | tar xOf - | sha256sum; find . -type f | sort
        trap 'echo trapped' USR1; kill -USR1 $$; echo last > /dev/stdout
    "#;
    let scratch = Scratch::new();
    let run = || {
        let mut command = shell(script);
        command.current_dir(scratch.path(""));
        command
    };
    assert_eq!(simulated(0, run()), output(&mut run()));
}

#[test]
fn a_limit_on_memory() {
    for kind in ["-d", "-v"] {
        let run = || shell(&format!("ulimit {kind} 100000; {DYNAMIC} hoard"));
        assert_eq!(simulated(0, run()), output(&mut run()));
    }
}

#[test]
fn all_luck_comes_from_the_seed() {
    let luck = |seed| simulated(seed, command([DYNAMIC, "luck"]));
    let runs = [0, 1, 2, 3].map(luck);
    assert_eq!(runs, [0, 1, 2, 3].map(luck));
    let variants = |line| BTreeSet::from_iter(runs.iter().map(|run| run.lines().nth(line))).len();
    // Random bytes of both kinds, and the order of two threads.
    assert!([1, 2, 9].iter().all(|&line| variants(line) > 1), "{runs:#?}");
}

#[test]
fn the_machine_is_the_same_everywhere() {
    let script = "id; hostname; nproc; date -u +%F; cd ~sim && pwd; readlink /proc/self/exe";
    let expected = "uid=1000(sim) gid=1000(sim) groups=1000(sim)\nbox\n2\n2027-01-01\n/tmp\n";
    let readlink = std::fs::canonicalize("/bin/readlink").unwrap();
    assert_eq!(simulated(0, shell(script)), format!("{expected}{}\n", readlink.display()));
}

#[test]
fn a_program_is_held_to_the_permissions_of_its_files() {
    let script =
        "exec 2>&1; echo a > /f; chmod 400 /f; test -w /f; echo $?; tee /f < /dev/null; cat /f";
    assert_eq!(simulated(0, shell(script)), "1\ntee: /f: Permission denied\na\n");
}

#[test]
fn proc_repeats() {
    let script = "cd /proc; cat self/maps self/stat self/status self/cmdline meminfo cpuinfo uptime loadavg stat; ls";
    assert_eq!(simulated(0, shell(script)), simulated(0, shell(script)));
}

#[test]
fn no_real_file_changes() {
    let scratch = Scratch::new();
    let (kept, new) = (scratch.write("kept", "real"), scratch.path("new"));
    let mut script = shell(r#"echo more >> "$0"; echo new > "$1"; cat "$0" "$1"; rm "$0""#);
    script.args([&kept, &new]);
    assert_eq!(simulated(0, script), "realmore\nnew\n");
    assert!(std::fs::read(kept).unwrap() == b"real" && !new.exists());
}

#[test]
fn no_real_socket_or_process_is_reached() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, pid) = (listener.local_addr().unwrap().port(), std::process::id());
    let script = format!("(: > /dev/tcp/127.0.0.1/{port}) 2>&1; kill -0 {pid} 2>&1; true");
    let said = simulated(0, command(["bash", "-c", &script]));
    assert!(said.contains("Connection refused") && said.contains("No such process"), "{said}");
    listener.set_nonblocking(true).unwrap();
    listener.accept().unwrap_err();
}

/// The virtual time that a host takes to run these words.
fn time_of(cpu: Cpu, words: &[&str]) -> Duration {
    let body = || async {
        assert!(sim::host("box").exec(&command(words.iter().copied())).exited().await.success());
        sim::elapsed()
    };
    Builder::new().cpu(cpu).time_limit(100_000 * SECOND).run(body).unwrap()
}

#[test]
fn a_day_asleep_is_a_day() {
    assert_eq!(time_of(Cpu::Seeded, &["sleep", "1d"]).as_secs(), 86_400);
}

#[test]
fn a_loop_that_polls_ends_even_when_work_is_free() {
    assert_eq!(time_of(Cpu::Free, &[STATIC, "watch_the_clock"]).as_secs(), 2);
    assert_eq!(time_of(Cpu::Free, &[STATIC, "poll_in_vain"]).as_millis(), 5);
}

#[test]
fn only_measured_charges_for_computing() {
    let [seeded, measured] =
        [Cpu::Seeded, Cpu::Measured].map(|cpu| time_of(cpu, &[STATIC, "compute"]));
    // No processor counts to a hundred million in memory within 10 ms.
    assert!(seeded < SECOND / 1000 && measured > SECOND / 100, "{seeded:?}, {measured:?}");
    assert!(time_of(Cpu::Measured, &[STATIC, "compute_and_spin"]) > SECOND / 200);
}
