//! What a process can read about itself and its machine.

use std::fs::{read_dir, read_to_string};

#[sim::test(seeds = 1)]
async fn proc_tells_of_the_host_and_not_of_the_real_machine() {
    let host = sim::host("db").cores(3).args(["--id", "1"]).open_files(99).start();
    let read = host.spawn(async {
        let pid = std::process::id();
        let own = |name: &str| read_to_string(format!("/proc/{pid}/{name}")).unwrap();
        let (stat, real) = (own("stat"), sim_kernel::outside(|| read_to_string("/proc/self/stat")));
        assert!(stat.starts_with(&format!("{pid} (db) R 1 {pid} ")), "{stat}");
        let fields = |text: &str| text.rsplit(')').next().unwrap().split(' ').count();
        assert_eq!(fields(&stat), fields(&real.unwrap()));
        // SAFETY: it takes no pointers.
        assert_eq!(unsafe { libc::getpgid(pid as i32) }, pid as i32);
        assert!(own("status").contains(&format!("\nPid:\t{pid}\n")));
        assert_eq!(own("cmdline"), "db\0--id\x001\0");
        assert!(own("environ").contains("\0HOSTNAME=db\0"));
        let limit = own("limits")
            .lines()
            .find(|line| line.starts_with("Max open files"))
            .unwrap()
            .to_owned();
        assert_eq!(limit.split_whitespace().collect::<Vec<_>>()[3..], ["99", "99", "files"]);
        assert_eq!(own(&format!("task/{pid}/comm")), "db\n");
        assert!(read_dir("/proc/self/task").unwrap().count() >= 1);

        assert_eq!(read_to_string("/proc/cpuinfo").unwrap().matches("processor").count(), 3);
        assert!(read_to_string("/proc/meminfo").unwrap().starts_with("MemTotal: 16777216 kB"));
        let names = read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
        let pids: Vec<u32> = names.filter_map(|name| name.to_str()?.parse().ok()).collect();
        assert_eq!(pids, [pid]);
        for real in ["/proc/1/stat", "/proc/net/tcp", "/proc/vmstat", "/sys/class/net/lo/mtu"] {
            assert!(!std::fs::exists(real).unwrap(), "{real}");
        }
        assert!(own("smaps").contains("Rss: 65536 kB") && own("net/dev").contains("eth0: 0 0"));
        assert_eq!(read_to_string("/etc/hostname").unwrap(), "db\n");
        read_to_string("/etc/machine-id").unwrap()
    });
    assert_ne!(read.await.unwrap(), read_to_string("/etc/machine-id").unwrap());
}

fn print_identity() {
    let mut bytes = [0_u8; 8];
    // SAFETY: there is room for that many bytes.
    unsafe { libc::getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
    println!("\npid {}\nbytes {bytes:?}", std::process::id());
}

#[sim::test(seeds = 1)]
#[ignore = "run by the test below"]
async fn one_test() {
    print_identity();
}

#[sim::test(seeds = 1)]
#[ignore = "run by the test below"]
async fn another_test() {
    print_identity();
}

#[test]
fn two_tests_with_one_seed_get_other_entropy_and_pids() {
    let [one, again, another] =
        ["about::one_test", "about::one_test", "about::another_test"].map(|name| {
            let output = sim_tests::rerun::Rerun::new(name, "").args(["--nocapture"]).passes();
            ["pid ", "bytes "].map(|start| output.after(start)[0].to_owned())
        });
    assert!(one == again && one[0] != another[0] && one[1] != another[1], "{one:?} {another:?}");
}
