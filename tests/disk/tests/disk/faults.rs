//! A disk that is full, failing or rotting.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::os::fd::AsRawFd;

use libc::{EIO, ENOSPC};
use sim::Builder;
use sim_disk_tests::{errno, on, sync, with_disk};

#[test]
fn a_full_disk_takes_what_fits_and_then_refuses() {
    with_disk(0, async |db| {
        db.disk("/data").capacity(8192);
        on(&db, || {
            let mut file = File::create("/data/f").unwrap();
            assert_eq!(file.write(&[1; 10_000]).unwrap(), 8192);
            assert_eq!(errno(file.write(b"x")), ENOSPC);
            fs::remove_file("/data/f").unwrap();
            assert_eq!(errno(fs::write("/data/g", "x")), ENOSPC, "an open file keeps its room");
            drop(file);
            fs::write("/data/g", "x").unwrap();
        })
        .await;
        assert_eq!(db.disk("/data").used(), 4096);
    });
}

#[test]
fn room_that_was_reserved_can_be_written_on_a_full_disk() {
    with_disk(0, async |db| {
        db.disk("/data").capacity(8192);
        on(&db, || {
            let mut file = File::create("/data/f").unwrap();
            // SAFETY: it takes no pointers.
            let reserve = |bytes| unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) };
            assert_eq!([reserve(8193), reserve(8192)], [ENOSPC, 0]);
            assert_eq!(errno(fs::write("/data/g", "x")), ENOSPC);
            file.write_all(&[1; 8192]).unwrap();
        })
        .await;
    });
}

#[test]
fn injected_errors_change_nothing_and_can_be_turned_off() {
    with_disk(0, async |db| {
        on(&db, || fs::write("/data/f", "old").unwrap()).await;
        db.disk("/data").read_errors(1.0).write_errors(1.0);
        on(&db, || {
            assert_eq!(errno(fs::read("/data/f")), EIO);
            assert_eq!(
                errno(File::options().write(true).open("/data/f").unwrap().write(b"new")),
                EIO
            );
            assert_eq!(errno(fs::remove_file("/data/f")), EIO);
        })
        .await;
        db.disk("/data").read_errors(0.0);
        assert_eq!(on(&db, || fs::read("/data/f").unwrap()).await, b"old");
    });
}

#[test]
fn errors_come_as_often_as_asked_and_as_the_seed_says() {
    let pattern = |seed| {
        with_disk(seed, async |db| {
            let mut file = on(&db, || File::create("/data/f").unwrap()).await;
            db.disk("/data").write_errors(0.2);
            on(&db, move || [(); 1000].map(|()| file.write(b"x").is_err())).await
        })
    };
    assert!((150..250).contains(&pattern(1).iter().filter(|failed| **failed).count()));
    assert_eq!(pattern(1), pattern(1));
    assert_ne!(pattern(1), pattern(2));
}

#[test]
fn trying_a_failed_sync_again_saves_nothing() {
    let left = |seed, write_again| {
        with_disk(seed, async |db| {
            on(&db, || fs::write("/data/f", "data").map(|()| sync("/data")).unwrap()).await;
            db.disk("/data").sync_errors(1.0);
            assert_eq!(on(&db, || errno(File::open("/data/f").unwrap().sync_all())).await, EIO);
            db.disk("/data").sync_errors(0.0);
            on(&db, move || {
                assert_eq!(fs::read("/data/f").unwrap(), b"data");
                if write_again {
                    File::options()
                        .write(true)
                        .open("/data/f")
                        .unwrap()
                        .write_all(b"data")
                        .unwrap();
                }
                sync("/data/f");
            })
            .await;
            db.power_cut();
            db.restart();
            on(&db, || fs::read_to_string("/data/f").unwrap()).await
        })
    };
    let all = |write_again| (0..20).map(|seed| left(seed, write_again)).collect::<BTreeSet<_>>();
    assert_eq!(all(false), ["\0\0\0\0".to_owned()].into());
    assert_eq!(all(true), ["data".to_owned()].into());
}

#[test]
fn a_rotten_bit_stays_flipped() {
    with_disk(0, async |db| {
        on(&db, || fs::write("/data/f", [0; 10_000]).unwrap()).await;
        let read = async || on(&db, || fs::read("/data/f").unwrap()).await;
        db.disk("/data").bit_rot(1.0);
        let rotten = read().await;
        assert_eq!(rotten.iter().map(|byte| byte.count_ones()).sum::<u32>(), 1);
        db.disk("/data").bit_rot(0.0);
        assert_eq!(read().await, rotten);
    });
}

#[test]
fn a_test_can_damage_a_byte_of_its_choice() {
    with_disk(0, async |db| {
        on(&db, || fs::write("/data/f", "bbb").unwrap()).await;
        let disk = db.disk("/data");
        disk.corrupt("/data/f", 0).unwrap();
        disk.corrupt("f", 2).unwrap();
        assert_eq!(
            disk.corrupt("f", 3).unwrap_err().to_string(),
            "\"f\": offset 3 is past its 3 bytes"
        );
        assert_eq!(on(&db, || fs::read("/data/f").unwrap()).await, b"cbc");
    });
}

#[test]
fn bad_settings_are_refused_by_name() {
    let refusal = |misuse: fn(sim::Host)| {
        let run = Builder::new().run(|| async { misuse(sim::host("db").disk("/data").start()) });
        run.unwrap_err().to_string()
    };
    for (misuse, expected) in [
        (
            (|db| _ = db.disk("/data").bit_rot(1.5)) as fn(sim::Host),
            "`bit_rot` takes a probability",
        ),
        (|db| _ = db.disk("/data").sync_errors(f64::NAN), "from 0 to 1, not NaN"),
        (|db| _ = db.disk("/data").bandwidth(0), "bandwidth cannot be 0"),
        (|db| _ = db.disk("/logs"), "host \"db\" has no disk at \"/logs\""),
        (|_| _ = sim::host("a").disk("/").start(), "cannot be mounted at \"/\""),
        (|_| _ = sim::host("a").disk("").start(), "\"\" cannot be a mount point"),
        (|_| _ = sim::host("a").disk("/d").disk("/d/e").start(), "overlaps the disk at \"/d\""),
    ] {
        let refusal = refusal(misuse);
        assert!(refusal.contains(expected), "{refusal}");
    }
}

#[test]
fn every_opening_hears_of_a_failed_sync_once() {
    with_disk(0, async |db| {
        let mut file = on(&db, || File::create("/data/f").unwrap()).await;
        db.disk("/data").sync_errors(1.0);
        let file = on(&db, move || {
            file.write_all(b"x").unwrap();
            assert_eq!(errno(File::open("/data/f").unwrap().sync_all()), EIO);
            file
        })
        .await;
        db.disk("/data").sync_errors(0.0);
        assert_eq!(on(&db, move || [(); 2].map(|()| file.sync_all().is_ok())).await, [false, true]);
    });
}
