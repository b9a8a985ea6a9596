//! Resource limits.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::ExitStatusExt;

use sim_tests::rerun::{Rerun, scenario};

use crate::{SECOND, failure_of};

fn limit() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    assert_eq!(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) }, 0);
    limit.rlim_cur
}

fn set_limit(resource: u32, most: u64) {
    assert_eq!(
        unsafe { libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, rlim_max: most }) },
        0
    );
}

fn use_up_descriptors() -> Vec<UdpSocket> {
    let sockets: Vec<_> = (0..1000).map_while(|_| UdpSocket::bind("127.0.0.1:0").ok()).collect();
    assert_eq!(UdpSocket::bind("127.0.0.1:0").unwrap_err().raw_os_error(), Some(libc::EMFILE));
    sockets
}

#[sim::test(seeds = 1)]
async fn a_limit_on_descriptors_is_one_processs_own() {
    let (host, real) = (sim::host("a").start(), sim_kernel::outside(limit));
    let opened = host.spawn(async {
        set_limit(libc::RLIMIT_NOFILE, 64);
        [(); 2].map(|()| use_up_descriptors().len())
    });
    assert_eq!(opened.await.unwrap(), [61, 61]);
    assert_eq!((limit(), sim_kernel::outside(limit)), (1 << 20, real));
    host.restart();
    assert_eq!(host.spawn(async { limit() }).await.unwrap(), 1024);
}

#[sim::test(seeds = 2)]
async fn a_connection_waits_in_the_queue_until_there_is_a_descriptor_for_it() {
    let accepted = sim::host("a").open_files(16).start().spawn(async {
        let listener = TcpListener::bind("0.0.0.0:80").unwrap();
        let mut hoard = use_up_descriptors();
        std::thread::sleep(2 * SECOND);
        assert_eq!(listener.accept().unwrap_err().raw_os_error(), Some(libc::EMFILE));
        hoard.pop();
        listener.accept().unwrap().1
    });
    sim::sleep(SECOND).await;
    let client = TcpStream::connect("a:80").unwrap();
    assert_eq!(accepted.await.unwrap(), client.local_addr().unwrap());
}

#[sim::test(seeds = 1)]
async fn a_limit_on_threads_makes_spawning_fail() {
    set_limit(libc::RLIMIT_NPROC, 4);
    let spawn = |_| std::thread::Builder::new().spawn(|| std::thread::sleep(SECOND)).ok();
    assert!((1..4).contains(&(0..10).map_while(spawn).count()));
}

#[test]
fn a_leak_of_descriptors_ends_at_the_usual_limit_and_the_report_says_so() {
    let leak = async || {
        let leak =
            || (0..2000).try_for_each(|_| UdpSocket::bind("127.0.0.1:0").map(std::mem::forget));
        sim::host("a").start().spawn(async move { leak() }).await.unwrap().unwrap();
    };
    let report = sim::Builder::new().run(leak).unwrap_err().to_string();
    assert!(report.contains(r#"host "a" reached its limit of 1024 descriptors"#), "{report}");
}

#[sim::test(seeds = 1)]
async fn c_streams_count_as_descriptors() {
    let open = |_: &_| !unsafe { libc::fopen(c"/dev/null".as_ptr(), c"r".as_ptr()) }.is_null();
    let host = sim::host("a").open_files(16).start();
    assert_eq!(host.spawn(async move { (0..99).take_while(open).count() }).await.unwrap(), 13);
}

#[sim::test(seeds = 1)]
async fn a_file_grows_only_to_the_limit() {
    let host = sim::host("a").start();
    let file = host.spawn(async {
        let file = std::fs::File::create("/f").unwrap();
        file.set_len(5000).unwrap();
        set_limit(libc::RLIMIT_FSIZE, 1000);
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        assert_eq!(file.write_at(&[1; 200], 900).unwrap(), 100);
        file.set_len(3000).unwrap();
        for refused in [file.write_all_at(b"x", 1000), file.set_len(3001)] {
            assert_eq!(refused.unwrap_err().raw_os_error(), Some(libc::EFBIG));
        }
        let allocate = |length| unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, length) };
        assert_eq!([3000, 3001].map(allocate), [0, libc::EFBIG]);
        std::fs::write("/dev/null", [1; 2000]).unwrap();
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_DFL) };
        file
    });
    let file = file.await.unwrap();
    host.spawn(async move { file.set_len(4000) });
    assert_eq!(host.exited().await.signal(), Some(libc::SIGXFSZ));
}

#[test]
fn a_limit_on_cpu_time_fails_the_run_once_it_is_reached() {
    let compute = async |seconds| {
        let work = sim::host("a").start().spawn(async move {
            sim::cpu::spend(5 * SECOND);
            set_limit(libc::RLIMIT_CPU, 3);
            sim::sleep(60 * SECOND).await;
            sim::cpu::spend(seconds * SECOND);
            sim::sleep(60 * SECOND).await;
        });
        work.await.unwrap();
    };
    sim::Builder::new().run(|| compute(2)).unwrap();
    let report = failure_of(|| compute(4));
    assert!(report.contains("the 3 s of CPU time that `RLIMIT_CPU` allows"), "{report}");
}

#[test]
fn a_smaller_stack_fails_the_run() {
    sim::Builder::new().run(async || set_limit(libc::RLIMIT_STACK, 64 << 20)).unwrap();
    let report = failure_of(async || set_limit(libc::RLIMIT_STACK, 1 << 20));
    assert!(report.contains("set `RLIMIT_STACK` to 1048576 bytes"), "{report}");
}

/// Ten times the limit passes through the host, into a file and over to the test.
#[sim::test(seeds = 1)]
async fn only_what_a_host_holds_counts_against_its_memory() {
    let (sender, mut blocks) = tokio::sync::mpsc::channel(1);
    let host = sim::host("a").memory(4 << 20).start();
    let producer = host.spawn(async move {
        for number in 0..400 {
            let block = vec![1_u8; 100_000];
            std::fs::write(format!("/{number}"), &block).unwrap();
            sender.send(block).await.unwrap();
        }
    });
    let mut kept = Vec::new();
    while let Some(block) = blocks.recv().await {
        kept.push(if scenario() == "keep" { block } else { block.clone() });
    }
    producer.await.unwrap();
}

#[test]
fn a_host_that_holds_too_much_memory_fails_the_run() {
    Rerun::new("limits::only_what_a_host_holds_counts_against_its_memory", "keep")
        .fails()
        .has(r#"host "a" ran out of memory: its limit is 4194304 bytes"#);
}
