//! A host's changes to the real tree go to a disk of its own.

use std::collections::BTreeSet;
use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sim_disk_tests::{Folder, errno, names, on, run, sync};

fn text(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| format!("{:?}", error.kind()))
}

/// Where an export of a layer to `folder` puts `path`.
fn exported(folder: &Path, path: &Path) -> PathBuf {
    folder.join(path.strip_prefix("/").unwrap())
}

#[sim::test]
async fn a_host_sees_the_tests_changes_until_it_makes_its_own() {
    let (folder, db) = (Folder::new(), sim::host("db").start());
    let path = folder.join("config");
    let seen = async || {
        let path = path.clone();
        on(&db, move || text(path)).await
    };
    assert_eq!(seen().await, "NotFound");
    for version in ["first", "the second"] {
        fs::write(&path, version).unwrap();
        assert_eq!(seen().await, version);
    }
    let own = path.clone();
    on(&db, move || fs::write(own, "own").unwrap()).await;
    fs::write(&path, "third").unwrap();
    db.crash();
    db.restart();
    assert_eq!([seen().await, text(&path)], ["own", "third"]);
}

#[test]
fn a_power_cut_can_bring_back_real_files_but_not_after_a_sync() {
    let folder = Folder::new();
    ["changed", "removed"].iter().for_each(|name| fs::write(folder.join(name), "real").unwrap());
    let outcomes = |syncs: bool| -> BTreeSet<_> {
        let outcome = |seed| {
            let (root, same) = (folder.to_owned(), folder.to_owned());
            run(seed, async || {
                let db = sim::host("db").start();
                on(&db, move || {
                    fs::write(root.join("changed"), "own").unwrap();
                    fs::remove_file(root.join("removed")).unwrap();
                    [root.join("changed"), root].iter().filter(|_| syncs).for_each(sync);
                })
                .await;
                db.power_cut();
                db.restart();
                on(&db, move || ["changed", "removed"].map(|name| text(same.join(name)))).await
            })
        };
        (0..30).map(outcome).map(|texts| texts.join(" ")).collect()
    };
    assert_eq!(Vec::from_iter(outcomes(true)), ["own NotFound"]);
    let unsynced = outcomes(false);
    assert!(unsynced.contains("real real") && unsynced.contains("own NotFound"), "{unsynced:?}");
    assert_eq!([text(folder.join("changed")), text(folder.join("removed"))], ["real", "real"]);
}

#[sim::test]
async fn the_layer_has_the_settings_of_a_disk() {
    let (folder, db) = (Folder::new(), sim::host("db").start());
    fs::write(folder.join("real"), [1; 50_000]).unwrap();
    db.disk("/").capacity(4096);
    let root = folder.to_owned();
    let error = on(&db, move || {
        assert_eq!(fs::read(root.join("real")).unwrap().len(), 50_000);
        fs::write(root.join("log"), [1; 5000]).unwrap_err()
    });
    assert_eq!((error.await.kind(), db.disk("/").used()), (ErrorKind::StorageFull, 4096));
    db.disk("/").corrupt(folder.join("real"), 0).unwrap();
    let path = folder.join("real");
    assert_eq!(on(&db, move || fs::read(path).unwrap()[0]).await, 0);
    assert_eq!(fs::read(folder.join("real")).unwrap()[0], 1);
}

#[sim::test]
async fn chaos_reaches_the_layer() {
    let hosts = [sim::host("db").start()];
    let _chaos = sim::chaos(&hosts).only([sim::FaultKind::DiskError]);
    let error = hosts[0].spawn(async {
        loop {
            let path = std::env::temp_dir().join("chaos");
            let tried = fs::write(&path, "x").and_then(|()| fs::read(&path));
            if let Err(error) = tried.and_then(|_| File::open(&path)?.sync_all()) {
                return error.raw_os_error();
            }
            sim::sleep(Duration::from_millis(50)).await;
        }
    });
    assert_eq!(error.await.unwrap(), Some(libc::EIO));
}

#[sim::test]
async fn an_export_has_what_the_host_changed_and_no_more() {
    let (folder, out, db) = (Folder::new(), Folder::new(), sim::host("db").start());
    fs::write(folder.join("read"), "real").unwrap();
    let root = folder.to_owned();
    on(&db, move || fs::write(root.join("made"), text(root.join("read"))).unwrap()).await;
    db.disk("/").export_to(&*out).unwrap();
    assert_eq!(names(exported(&out, &folder)), ["made"]);
    assert_eq!(text(exported(&out, &folder.join("made"))), "real");
}

#[test]
fn a_capture_starts_other_runs() {
    let (folder, capture) = (Folder::new(), Folder::new());
    fs::create_dir(folder.join("old")).unwrap();
    ["gone", "kept", "old/inner"].iter().for_each(|it| fs::write(folder.join(it), it).unwrap());
    let root = folder.to_owned();
    run(0, async || {
        let db = sim::host("db").start();
        on(&db, move || {
            fs::remove_file(root.join("gone")).unwrap();
            fs::rename(root.join("old"), root.join("data")).unwrap();
            fs::set_permissions(root.join("data"), Permissions::from_mode(0o700)).unwrap();
            fs::write(root.join("data/table"), "rows").unwrap();
        })
        .await;
        db.disk("/").capture(&*capture).unwrap();
    });
    for seed in 1..4 {
        let root = folder.to_owned();
        run(seed, async || {
            let db = sim::host("other").start();
            db.disk("/").start_from(&*capture).unwrap();
            db.power_cut();
            db.restart();
            on(&db, move || {
                assert_eq!(
                    [names(&root), names(root.join("data"))],
                    [["data", "kept"], ["inner", "table"]]
                );
                assert_eq!(root.join("data").metadata().unwrap().mode() & 0o777, 0o700);
                assert_eq!(text(root.join("data/table")), "rows");
                fs::write(root.join("data/table"), "other rows").unwrap();
            })
            .await;
        });
    }
}

#[sim::test]
async fn a_huge_real_file_is_read_and_changed_without_a_copy() {
    const SIZE: u64 = 1 << 40;
    let (folder, db) = (Folder::new(), sim::host("db").start());
    let path = folder.join("huge");
    File::create(&path).unwrap().write_all_at(b"end", SIZE).unwrap();
    let seen = on(&db, move || {
        let (file, mut end) = (File::options().read(true).write(true).open(path).unwrap(), [0; 4]);
        file.write_all_at(b"E", SIZE).unwrap();
        file.read_exact_at(&mut end, SIZE - 1).unwrap();
        end
    });
    assert_eq!(&seen.await, b"\0End");
}

#[sim::test]
async fn the_way_to_a_mount_is_listed_and_can_be_synced() {
    let folder = Folder::new();
    let (root, db) = (folder.to_owned(), sim::host("db").disk(folder.join("var/db")).start());
    fs::create_dir(folder.join("var")).unwrap();
    fs::write(folder.join("var/config"), "").unwrap();
    on(&db, move || {
        assert_eq!(names(root.join("var")), ["config", "db"]);
        sync(root.join("var"));
        assert_eq!(errno(fs::rename(root.join("var"), root.join("moved"))), libc::EBUSY);
    })
    .await;
}

#[sim::test]
async fn shared_memory_outlasts_a_crash_and_not_a_power_cut() {
    let db = sim::host("db").start();
    // SAFETY: the name is a C string.
    let open = |flags| move || unsafe { libc::shm_open(c"/table".as_ptr(), flags, 0o600) } >= 0;
    assert!(on(&db, open(libc::O_CREAT | libc::O_RDWR)).await && !open(libc::O_RDWR)());
    db.crash();
    db.restart();
    assert!(on(&db, open(libc::O_RDWR)).await);
    db.power_cut();
    db.restart();
    assert!(!on(&db, open(libc::O_RDWR)).await);
}

#[test]
fn two_checkouts_look_alike() {
    let look = |depth: &str, mode, order: [&str; 3]| {
        let folder = Folder::new();
        let root = folder.join(depth);
        fs::create_dir_all(&root).unwrap();
        for path in order.map(|name| root.join(name)) {
            fs::write(&path, "same").unwrap();
            fs::set_permissions(&path, Permissions::from_mode(mode)).unwrap();
        }
        let describe = move || {
            let all = fs::read_dir(&root).unwrap().map(Result::unwrap).map(|entry| {
                let it = entry.metadata().unwrap();
                format!(
                    "{:?}",
                    (entry.file_name(), it.ino(), it.mode(), it.modified().unwrap(), it.blocks())
                )
            });
            all.collect::<Vec<_>>()
        };
        run(0, async || [on(&sim::host("db").start(), describe.clone()).await, describe()])
    };
    assert_eq!(look("x", 0o644, ["a", "b", "c"]), look("x/y/z", 0o664, ["c", "a", "b"]));
}
