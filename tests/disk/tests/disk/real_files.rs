//! The real files of the host `test`, and the folders that hosts share with it.

use std::env::temp_dir;
use std::fs::{self, File};
use std::future::pending;
use std::io::{BufWriter, Write};
use std::thread;
use std::time::Duration;

use sim_disk_tests::{Folder, errno, names, on, report, run};
use sim_tests::rerun::{Rerun, scenario};

const SECOND: Duration = Duration::from_secs(1);

#[sim::test]
async fn times_follow_the_virtual_clock() {
    let folder = Folder::new();
    let mut file = File::create(folder.join("f")).unwrap();
    let age = |name| {
        folder.join(name).metadata().unwrap().modified().unwrap().elapsed().unwrap().as_secs()
    };
    sim::sleep(SECOND * 100).await;
    file.write_all(b"x").unwrap();
    sim::sleep(SECOND * 20).await;
    assert_eq!([age("f"), age(".")], [20, 120]);
    assert!(fs::metadata("Cargo.toml").unwrap().modified().unwrap().elapsed().is_ok());
}

#[test]
fn runs_never_meet_in_the_temporary_directory() {
    let path = temp_dir().join(format!("left-behind-{}", std::process::id()));
    for _ in 0..2 {
        run(0, async || {
            fs::create_dir(&path).unwrap();
            fs::write(path.join("f"), "x").unwrap();
            assert_eq!(
                path.join("f").canonicalize().unwrap(),
                temp_dir().canonicalize().unwrap().join(path.file_name().unwrap()).join("f")
            );
            assert!(names(temp_dir()).iter().any(|name| path.ends_with(name)));
        });
        assert!(!path.exists());
    }
}

#[sim::test]
#[ignore = "fails on purpose, for the test below"]
async fn leaves_a_folder() {
    fs::create_dir(temp_dir().join("fixed-name")).unwrap();
    assert!(scenario().is_empty(), "the folder was new");
}

#[test]
fn a_failed_seed_leaves_nothing_for_its_replay() {
    let temporary = Folder::new();
    for _ in 0..2 {
        let rerun = Rerun::new("real_files::leaves_a_folder", "fail").env("TMPDIR", &*temporary);
        rerun.env("SIM_SEED", "1").fails().has("the folder was new");
        assert_eq!(names(&*temporary), [""; 0]);
    }
}

#[test]
fn a_change_behind_a_mount_fails_the_run() {
    let folder = Folder::new();
    fs::write(folder.join("wal"), "real").unwrap();
    let changes: [fn(&std::path::Path) -> std::io::Result<()>; 3] = [
        |it| fs::write(it, "x"),
        |it| fs::remove_file(it),
        |it| fs::create_dir(it.with_extension("d")),
    ];
    for change in changes {
        let report = report(0, async || {
            sim::host("db").disk(&*folder).start();
            let _ = change(&folder.join("wal"));
        });
        assert!(
            report.contains("host \"db\" has a disk at") && report.contains("host.spawn"),
            "{report}"
        );
    }
    assert_eq!((names(&*folder).len(), fs::read(folder.join("wal")).unwrap()), (1, b"real".into()));
}

#[test]
fn a_report_says_who_has_the_file_that_the_test_missed() {
    let report = report(0, async || {
        let path = || temp_dir().join("result");
        on(&sim::host("job").start(), move || fs::write(path(), "7").unwrap()).await;
        fs::read(path()).unwrap();
    });
    assert!(report.contains("which host \"job\" has among its own files"), "{report}");
}

#[test]
fn a_crashed_host_writes_no_more_to_a_shared_folder_and_its_locks_are_freed() {
    struct PidFile(std::path::PathBuf);
    impl Drop for PidFile {
        fn drop(&mut self) {
            let _ = fs::remove_file(&self.0);
        }
    }
    let folder = Folder::new();
    let is_locked = || File::open(folder.join("lock")).unwrap().try_lock().is_err();
    run(0, async || {
        let [a, b] = ["a", "b"].map(|name| sim::host(name).share_files(&*folder).start());
        let root = folder.to_owned();
        a.spawn(async move {
            let lock = File::create(root.join("lock")).unwrap();
            lock.lock().unwrap();
            thread::spawn(move || (thread::sleep(SECOND * 3000), lock));
            let _pid = (PidFile(root.join("pid")), File::create(root.join("pid")));
            let mut log = BufWriter::new(File::create(root.join("log")).unwrap());
            log.write_all(b"never flushed").unwrap();
            pending::<()>().await
        });
        sim::sleep(SECOND).await;
        assert!(is_locked() && sim_kernel::outside(is_locked));
        let path = folder.join("lock");
        let waiter = b.spawn(async { File::open(path).unwrap().lock().unwrap() });
        sim::sleep(SECOND).await;
        assert!(!waiter.is_finished());
        a.crash();
        waiter.await.unwrap();
    });
    assert_eq!(names(&*folder), ["lock", "log", "pid"]);
    assert_eq!((fs::read(folder.join("log")).unwrap().len(), is_locked()), (0, false));
}

#[sim::test]
async fn a_host_changes_only_what_is_shared() {
    let folder = Folder::new();
    let (root, db) = (folder.to_owned(), sim::host("db").share_files(folder.join("out")).start());
    on(&db, move || {
        std::os::unix::fs::symlink("../private", root.join("out/link")).unwrap();
        ["out/f", "out/link", "out/../other"]
            .iter()
            .for_each(|it| fs::write(root.join(it), "x").unwrap());
        assert_eq!(errno(fs::write("/proc/self/comm", "x")), libc::EACCES);
    })
    .await;
    assert_eq!(names(&*folder), ["out"]);
    assert_eq!(names(folder.join("out")), ["f", "link"]);
}

#[test]
fn what_others_have_in_the_temporary_directory_is_found_but_not_listed() {
    let other = Folder::new();
    run(0, async || assert!(other.is_dir() && names(temp_dir()).is_empty()));
}

#[test]
fn a_file_that_outlives_its_run_is_never_taken_for_another() {
    let folder = Folder::new();
    let path = folder.join("log");
    let (mut real, mut private) = run(0, async || {
        let mut real = File::create(&path).unwrap();
        real.write_all(b"1").unwrap();
        (real, on(&sim::host("a").start(), || File::create("/log").unwrap()).await)
    });
    real.write_all(b"2").unwrap();
    run(0, async || {
        let others = ["a", "b", "c"].map(|name| File::create(folder.join(name)).unwrap());
        real.write_all(b"3").unwrap();
        assert_eq!(errno(private.write(b"x")), libc::EBADF);
        drop((real, private));
        assert!(others.iter().all(|other| other.metadata().unwrap().len() == 0));
    });
    assert_eq!(fs::read(path).unwrap(), b"123");
}
