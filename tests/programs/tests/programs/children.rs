//! `std::process` and `tokio::process` in a simulation.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, Stdio};

use sim_program_tests::{DYNAMIC, command, output, shell};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{SECOND, on};

#[sim::test(seeds = 4)]
async fn a_child_has_streams_and_a_status() {
    let done = shell("echo out; echo err >&2; exit 3").output().unwrap();
    assert_eq!(
        (&*done.stdout, &*done.stderr, done.status.code()),
        (&b"out\n"[..], &b"err\n"[..], Some(3))
    );
}

#[sim::test(seeds = 4)]
async fn children_form_a_pipeline() {
    let mut first =
        command(["tr", "a-z", "A-Z"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    first.stdin.take().unwrap().write_all(b"b\na\n").unwrap();
    assert_eq!(output(command(["sort"]).stdin(first.stdout.take().unwrap())), "A\nB\n");
    assert!(first.wait().unwrap().success());
}

#[sim::test]
async fn a_child_gets_its_variables_and_its_folder() {
    assert_eq!(output(shell("echo $A; pwd").env("A", "1").current_dir("/usr")), "1\n/usr\n");
    assert_eq!(output(command(["/usr/bin/env"]).env_clear().env("A", "1")), "A=1\n");
}

#[sim::test(seeds = 1)]
async fn a_child_takes_many_arguments_but_none_that_is_too_long() {
    assert_eq!(output(shell("echo $#").args(vec!["a"; 30_001])), "30000\n");
    let refused = command(["true", &"a".repeat(200_000)]).status().unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::ArgumentListTooLong);
}

/// std forks for each of these, where it would otherwise call `posix_spawn`.
#[sim::test(seeds = 4)]
async fn a_child_may_come_of_a_fork() {
    assert_eq!(output(command(["env"]).env_clear()), "");
    let mut own_session = shell("read pid _ _ _ _ session _ < /proc/$$/stat; test $pid = $session");
    // SAFETY: the hook makes one system call.
    unsafe {
        own_session.pre_exec(|| (libc::setsid() > 0).then_some(()).ok_or(ErrorKind::Other.into()))
    };
    output(&mut own_session);
    let missing = command(["no-such-program"]).env("PATH", "/bin").spawn();
    assert_eq!(missing.unwrap_err().kind(), ErrorKind::NotFound);
}

#[sim::test(seeds = 2)]
async fn a_child_of_fork_keeps_handlers_and_shared_memory() {
    extern "C" fn nothing(_: libc::c_int) {}
    // SAFETY: the semaphore stays open, and the child only makes calls that a handler may.
    let fork = || unsafe {
        libc::signal(libc::SIGUSR1, nothing as *const () as usize);
        let ready = libc::sem_open(c"/ready".as_ptr(), libc::O_CREAT, 0o600, 0);
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::_exit(libc::raise(libc::SIGUSR1) | libc::usleep(1000) | libc::sem_post(ready));
        }
        assert_eq!([libc::sem_wait(ready), libc::wait(&mut status), status], [0, child, 0]);
    };
    on(&sim::host("box").start(), fork).await;
}

#[sim::test]
async fn what_cannot_start_is_an_error() {
    let error = |command: &mut Command| command.status().unwrap_err().kind();
    assert_eq!(error(&mut command(["no-such-program"])), ErrorKind::NotFound);
    assert_eq!(error(&mut command(["/etc/passwd"])), ErrorKind::PermissionDenied);
    assert_eq!(error(command(["true"]).current_dir("/no/such/folder")), ErrorKind::NotFound);
}

#[sim::test(seeds = 4)]
async fn a_child_is_killed() {
    let mut child = command(["sleep", "100"]).spawn().unwrap();
    sim::sleep(SECOND).await;
    assert_eq!(child.try_wait().unwrap(), None);
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGKILL));
    assert!(sim::elapsed() < 2 * SECOND);
}

#[sim::test(seeds = 4)]
async fn a_child_shares_its_hosts_files_and_dies_with_it() {
    let host = sim::host("a").start();
    let mut pipe = on(&host, || {
        std::fs::write("/word", "first").unwrap();
        let child = shell("cat /word; sleep 2; echo late > /word").stdout(Stdio::piped()).spawn();
        let mut pipe = child.unwrap().stdout.unwrap();
        pipe.read_exact(&mut [0; 5]).unwrap();
        pipe
    })
    .await;
    host.restart();
    pipe.read(&mut [0]).unwrap_err();
    sim::sleep(5 * SECOND).await;
    assert_eq!(on(&host, || std::fs::read("/word").unwrap()).await, b"first");
}

#[sim::test(seeds = 4)]
async fn tokio_talks_to_a_child_and_waits_for_it() {
    let talk = async {
        let mut cat = tokio::process::Command::new("cat");
        let mut child = cat.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut input, mut echo) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (sent, mut received) = (vec![7; 300_000], Vec::new());
        let bytes = sent.clone();
        tokio::spawn(async move { input.write_all(&bytes).await.unwrap() });
        echo.read_to_end(&mut received).await.unwrap();
        assert!(received == sent && child.wait().await.unwrap().success());

        let mut sleeper = tokio::process::Command::new("sleep").arg("100").spawn().unwrap();
        tokio::time::timeout(SECOND, sleeper.wait()).await.unwrap_err();
        sleeper.kill().await.unwrap();
    };
    sim::host("a").start().spawn(talk).await.unwrap();
    assert!(sim::elapsed() < 2 * SECOND);
}

#[sim::test(seeds = 2)]
async fn tokio_reaps_a_child_that_is_dropped() {
    let sleeper = || tokio::process::Command::from(command(["sleep", "1"]));
    let drop_two = async move {
        let pids = [false, true].map(|kill| sleeper().kill_on_drop(kill).spawn().unwrap().id());
        // SAFETY: signal 0 only asks whether there is such a process, a zombie included.
        let exist = || pids.map(|pid| unsafe { libc::kill(pid.unwrap() as _, 0) == 0 });
        for expected in [[true, false], [false, false]] {
            tokio::time::sleep(SECOND * 3 / 4).await;
            assert_eq!(exist(), expected);
        }
    };
    sim::host("a").start().spawn(drop_two).await.unwrap();
}

#[sim::test(seeds = 4)]
async fn a_child_shares_a_named_semaphore() {
    // SAFETY: the names are C strings, and the semaphores stay open.
    let rally = || unsafe {
        let [ping, pong] =
            [c"/ping", c"/pong"].map(|name| libc::sem_open(name.as_ptr(), libc::O_CREAT, 0o600, 0));
        let mut child = command([DYNAMIC, "rally"]).stdout(Stdio::null()).spawn().unwrap();
        for _ in 0..3 {
            std::thread::sleep(SECOND);
            assert_eq!([libc::sem_post(ping), libc::sem_wait(pong)], [0, 0]);
        }
        assert!(child.wait().unwrap().success());
    };
    on(&sim::host("box").start(), rally).await;
}

#[sim::test(seeds = 1)]
async fn a_child_is_told_to_avoid_rdrand() {
    let told = on(&sim::host("box").start(), || output(&mut shell("echo $OPENSSL_ia32cap"))).await;
    assert!(told.starts_with("~0x4"), "{told}");
}

#[sim::test(seeds = 1)]
async fn a_program_keeps_to_its_limit_on_the_stack() {
    let end =
        |kib| shell(&format!("ulimit -s {kib}; exec {DYNAMIC} deep")).status().unwrap().signal();
    let ends = on(&sim::host("box").start(), move || [8 << 10, 16 << 10].map(end)).await;
    assert_eq!(ends, [Some(libc::SIGSEGV), None]);
}

#[sim::test(seeds = 1)]
async fn a_program_cannot_give_a_file_away() {
    let script = "touch /f; chown sim:sim /f && echo kept; chown 7 /f || echo refused";
    assert_eq!(
        on(&sim::host("box").start(), || output(&mut shell(script))).await,
        "kept\nrefused\n"
    );
}
