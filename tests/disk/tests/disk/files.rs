//! What the comparison with the real file system cannot show: hosts, seeds and processes.

use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use sim::Builder;
use sim_disk_tests::{errno, on, on_disk, with_disk};
use tokio::io::AsyncWriteExt;

fn names(directory: impl AsRef<std::path::Path>) -> String {
    let entries = fs::read_dir(directory).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

#[sim::test]
async fn tokio_and_std_see_the_same_files() {
    let db = sim::host("db").disk("/data").start();
    let task = db.spawn(async {
        tokio::fs::create_dir_all("/data/a/b").await?;
        let mut file = tokio::fs::File::create("/data/a/b/f").await?;
        file.write_all(b"hello").await?;
        file.sync_all().await?;
        fs::rename("/data/a/b/f", "/data/g")?;
        tokio::fs::remove_dir_all("/data/a").await?;
        let only = tokio::fs::read_dir("/data").await?.next_entry().await?.unwrap();
        tokio::fs::read(only.path()).await
    });
    assert_eq!(task.await.unwrap().unwrap(), b"hello");
}

#[test]
fn each_host_and_each_mount_has_a_disk_of_its_own() {
    with_disk(0, async |db| {
        let other = sim::host("other").disk("/data").disk("/logs").start();
        on(&db, || fs::write("/data/f", "x").unwrap()).await;
        on(&other, || {
            assert_eq!(names("/data"), "");
            fs::write("/logs/g", "y").unwrap();
            assert_eq!(errno(fs::rename("/logs/g", "/data/g")), libc::EXDEV);
            assert_eq!(fs::copy("/logs/g", "/data/g").unwrap(), 1);
        })
        .await;
        assert_eq!(on(&db, || names("/data")).await, "f");
    });
}

#[test]
fn the_seed_orders_a_directory() {
    let order = |seed| {
        let list = || {
            ["a", "b", "c"]
                .into_iter()
                .for_each(|name| fs::write(format!("/data/{name}"), "").unwrap());
            names("/data")
        };
        with_disk(seed, async |db| on(&db, list).await)
    };
    assert_eq!(order(1), order(1));
    assert_eq!((0..60).map(order).collect::<BTreeSet<_>>().len(), 6);
}

#[test]
fn a_real_directory_is_listed_by_name() {
    let folder = tempfile::tempdir().unwrap();
    "qwertyuiop"
        .chars()
        .for_each(|name| fs::write(folder.path().join(name.to_string()), "").unwrap());
    assert_eq!(Builder::new().run(|| async { names(&folder) }).unwrap(), "eiopqrtuwy");
}

#[test]
fn the_random_devices_follow_the_seed() {
    for device in ["/dev/urandom", "/dev/random"] {
        let draw = |seed| {
            let read = || async {
                let mut bytes = [0; 16];
                File::open(device).unwrap().read_exact(&mut bytes).map(|()| bytes).unwrap()
            };
            Builder::new().seed(seed).run(read).unwrap()
        };
        assert_eq!(draw(1), draw(1));
        assert_ne!(draw(1), draw(2));
    }
}

#[test]
fn a_lock_dies_with_its_process() {
    with_disk(0, async |db| {
        let try_lock = || {
            let file = File::create("/data/lock").unwrap();
            file.try_lock().map(|()| std::mem::forget(file))
        };
        on(&db, try_lock).await.unwrap();
        assert!(matches!(on(&db, try_lock).await, Err(TryLockError::WouldBlock)));
        db.restart();
        on(&db, try_lock).await.unwrap();
    });
}

#[test]
fn waiting_for_a_lock_takes_virtual_time() {
    let waited = on_disk(|| {
        let [first, second] = [(); 2].map(|()| File::create("/data/lock").unwrap());
        first.lock().unwrap();
        let start = sim::elapsed();
        let waiter = std::thread::spawn(move || second.lock_shared().map(|()| sim::elapsed()));
        std::thread::sleep(Duration::from_secs(9));
        drop(first);
        waiter.join().unwrap().unwrap() - start
    });
    assert_eq!(waited, Duration::from_secs(9));
}

#[test]
fn tempfile_works_on_the_disk_and_off_it() {
    on_disk(|| {
        let mut named = tempfile::NamedTempFile::new_in("/data").unwrap();
        named.write_all(b"x").unwrap();
        named.persist_noclobber("/data/f").unwrap();
        tempfile::tempfile_in("/data").unwrap().write_all(b"y").unwrap();
        assert_eq!(names("/data"), "f");

        let real = tempfile::tempdir().unwrap();
        fs::copy("/data/f", real.path().join("f")).unwrap();
        fs::copy(real.path().join("f"), "/data/g").unwrap();
        assert_eq!(fs::read("/data/g").unwrap(), b"x");
    });
}

#[test]
fn a_unix_socket_on_the_disk_is_a_file_until_it_is_removed() {
    on_disk(|| {
        drop(UnixListener::bind("/data/socket").unwrap());
        assert!(fs::metadata("/data/socket").unwrap().file_type().is_socket());
        fs::set_permissions("/data/socket", fs::Permissions::from_mode(0o600)).unwrap();
        assert_eq!(errno(UnixListener::bind("/data/socket")), libc::EADDRINUSE);
        fs::remove_file("/data/socket").unwrap();
        UnixListener::bind("/data/socket").unwrap();
    });
}

#[test]
fn a_long_listing_can_show_names_made_meanwhile() {
    let (unchanged, renamed) = on_disk(|| {
        (0..1500).for_each(|n| fs::write(format!("/data/{n}"), "").unwrap());
        let paths = || fs::read_dir("/data").unwrap().map(|it| it.unwrap().path());
        let rename = |it: &std::path::PathBuf| fs::rename(it, it.with_extension("done")).unwrap();
        (paths().count(), paths().inspect(rename).count())
    });
    assert!(unchanged == 1500 && renamed > 1500, "{unchanged}, {renamed}");
}
