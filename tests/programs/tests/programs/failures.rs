//! What goes wrong with a program fails the run, and says what it was.

use std::process::{Command, Stdio};

use sim_program_tests::{DYNAMIC, command, shell};
use sim_tests::rerun::{Report, Rerun, Scratch, scenario};

use crate::SECOND;

/// The report of a run in which the host `db` runs `command`.
fn failure_of(command: Command) -> Report {
    let body = || async {
        sim::host("db").exec(&command);
        sim::sleep(SECOND).await;
    };
    Report(sim::Builder::new().run(body).unwrap_err().to_string())
}

#[test]
fn a_missing_program() {
    failure_of(command(["no-such-program"]))
        .has(r#""no-such-program" on host "db""#)
        .has("No such file");
}

#[test]
fn a_program_that_the_real_machine_refuses() {
    let scratch = Scratch::new();
    let busy = scratch.path("busy");
    std::fs::copy(DYNAMIC, &busy).unwrap();
    let _writer = std::fs::File::options().write(true).open(&busy).unwrap();
    let script = command(["sh", "-c", r#""$0" threads; sleep 5"#, busy.to_str().unwrap()]);
    failure_of(script).has("busy\" cannot run").has("Text file busy");
}

#[test]
fn a_crash() {
    let said = |scene| failure_of(command([DYNAMIC, scene]));
    said("crash").has("dynamic\" on host \"db\" crashed").has("SIGSEGV").has("\n    crash");
    said("abort").has("SIGABRT");
    failure_of(shell(&format!("{DYNAMIC} crash; sleep 5"))).has("SIGSEGV");
}

#[test]
fn a_panic_though_the_program_is_restarted() {
    let body = || async {
        sim::host("db").restart_after(SECOND).exec(&command([env!("CARGO_BIN_EXE_greeter")]));
        sim::sleep(5 * SECOND).await;
    };
    let report = Report(sim::Builder::new().run(body).unwrap_err().to_string());
    report.has("greeter\" on host \"db\" panicked").has("\n    an address");
    let of_go = "printf 'panic: boom\n\ngoroutine 1 [running]:\nmain.main()\n' >&2";
    failure_of(shell(of_go)).has("panicked").has("boom");
}

#[test]
fn a_panic_of_any_length() {
    for report in [
        format!("thread 'worker' (7) panicked at a.rs:1:1:\n{}", "x".repeat(5000)),
        "panic: a\n\tb\n\tc\n\td\n\ngoroutine 1 [running]:\nmain.main()".into(),
        "fatal error: stack overflow\n\nruntime stack:\na\nb\nc\n\ngoroutine 1 [running]:\nf()"
            .into(),
    ] {
        let script = r#"printf unfinished; echo "$0" >&2; sleep 5"#;
        failure_of(command(["sh", "-c", script, &report])).has("\"db\" panicked");
    }
}

#[test]
fn a_crash_whose_handler_exits() {
    for (scene, signal) in [
        ("crash_and_exit", "SIGSEGV"),
        ("crash_unblocked", "SIGSEGV"),
        ("abort_and_exit", "SIGABRT"),
    ] {
        failure_of(shell(&format!("{DYNAMIC} {scene}; sleep 5"))).has("its handler").has(signal);
    }
}

#[test]
fn a_panic_that_only_the_status_shows() {
    let body = || async {
        sim::host("db").restart_after(SECOND).exec(&shell("exit 101"));
        sim::sleep(5 * SECOND).await;
    };
    Report(sim::Builder::new().run(body).unwrap_err().to_string()).has("exited with code 101");
}

#[test]
fn a_panic_of_a_child_whose_status_does_not_show_it() {
    let run = |then: &str| {
        let script = format!("echo \"thread 'a' panicked at a.rs:1:1:\nboom\" >&2; {then}");
        sim::Builder::new().run(|| async {
            let _child = tokio::process::Command::from(shell(&script)).spawn().unwrap();
            sim::sleep(SECOND).await;
        })
    };
    for then in ["exit 0", "kill -KILL $$", "sleep 5"] {
        Report(run(then).unwrap_err().to_string()).has("\"test\" panicked").has("boom");
    }
    run("exit 101").unwrap();
    run(&format!("exec {DYNAMIC} abort")).unwrap();
}

#[test]
fn an_exit_that_nobody_expects() {
    failure_of(shell("trap '' TERM; kill 0; exit 3")).has("exited with code 3");
    failure_of(shell("echo no such option >&2; exit 2"))
        .has("exited with code 2")
        .has("no such option");
}

#[sim::test]
async fn a_program_may_crash_where_panics_are_allowed() {
    let host = sim::host("db")
        .allow_panics()
        .restart_after(SECOND)
        .exec(&shell(&format!("sleep 1; {DYNAMIC} abort")));
    sim::sleep(5 * SECOND / 2).await;
    assert!(host.is_up());
}

#[test]
fn an_unsupported_call() {
    failure_of(command([DYNAMIC, "queue"]))
        .has("on host \"db\" called `msgget`")
        .has("\n    queue");
}

#[sim::test(seeds = 1)]
#[ignore = "fails on purpose, for other tests"]
async fn runs_a_scene() {
    if !scenario().is_empty() {
        sim::host("db").exec(&command([DYNAMIC, &scenario()])).exited().await;
    }
}

#[test]
fn a_machine_that_forbids_tracing() {
    for (call, name) in [
        (libc::SYS_ptrace, "ptrace"),
        (libc::SYS_personality, "personality"),
        (libc::SYS_seccomp, "seccomp"),
    ] {
        let subject = Rerun::new("failures::runs_a_scene", "threads").0;
        let forbidding = Rerun::program(DYNAMIC, "threads").args(["forbid", &call.to_string()]);
        let report = forbidding.args([subject.get_program()]).args(subject.get_args()).fails();
        report
            .has(&format!("this machine forbids tracing: `{name}` failed"))
            .has("dynamic\" cannot run");
    }
}

#[test]
fn output_that_does_not_repeat() {
    let report = Rerun::new("failures::runs_a_scene", "dice").env("SIM_CHECK", "1").fails();
    report.has("differ in line 2 of their output");
}

#[test]
fn a_loop_that_never_ends() {
    for (scene, cause) in [
        ("spin", "has spun for 5s in a loop that nobody ends"),
        ("spin_with_signals", "has spun for 5s"),
        ("count_for_ever", "ran for 3s of real CPU time without a system call"),
    ] {
        Rerun::new("failures::runs_a_scene", scene)
            .env("SIM_WATCHDOG", "3s")
            .fails()
            .has(&format!("on host \"db\" {cause}"))
            .has(&format!("\n    {scene}"));
    }
}

#[test]
fn a_change_to_a_real_file() {
    let scratch = Scratch::new();
    let kept = scratch.write("kept", "real");
    let run = sim::Builder::new().run(|| async { shell(r#"echo > "$0""#).arg(&kept).status() });
    Report(run.unwrap_err().to_string()).has("would change the real file").has("kept");
    assert_eq!(std::fs::read(kept).unwrap(), b"real");
}

#[sim::test]
#[ignore = "never ends, for another test"]
async fn leaves_programs_running() {
    if !scenario().is_empty() {
        let script =
            format!("sleep {0} | sleep {0} & sleep 1; exec {DYNAMIC} spin {0}", scenario());
        sim::host("a").exec(&shell(&script));
        std::future::pending().await
    }
}

#[test]
fn no_program_outlives_a_harness_that_is_killed() {
    let marker = format!("1000.{}", std::process::id());
    let marked = || {
        let command_line =
            |entry: std::fs::DirEntry| std::fs::read_to_string(entry.path().join("cmdline")).ok();
        let all = std::fs::read_dir("/proc").unwrap().flatten().filter_map(command_line);
        all.filter(|line| line.contains(&marker)).count()
    };
    let mut run = Rerun::new("failures::leaves_programs_running", &marker).0;
    let mut harness = run.stdout(Stdio::null()).spawn().unwrap();
    let comes_to = |is_reached: fn(usize) -> bool| {
        (0..1000).any(|_| {
            std::thread::sleep(SECOND / 50);
            is_reached(marked())
        })
    };
    let has_started = comes_to(|count| count >= 3);
    harness.kill().unwrap();
    harness.wait().unwrap();
    assert!(has_started && comes_to(|count| count == 0));
}
