//! Filling a disk from a real folder, and exporting it to one.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{FileExt, MetadataExt, symlink};
use std::path::Path;

use sim::Builder;
use sim_disk_tests::{on, with_disk};

const FAR: u64 = 1 << 33;

fn populate(folder: &Path) {
    fs::create_dir_all(folder.join("a dir/empty")).unwrap();
    fs::write(folder.join("a dir/f"), "hello").unwrap();
    fs::hard_link(folder.join("a dir/f"), folder.join("twin")).unwrap();
    symlink("a dir/f", folder.join("link")).unwrap();
    File::create(folder.join("sparse")).unwrap().write_all_at(b"end\0", FAR).unwrap();
}

fn assert_populated(folder: &Path) {
    assert!(folder.join("a dir/empty").is_dir());
    assert_eq!(fs::read(folder.join("link")).unwrap(), b"hello");
    assert_eq!(folder.join("twin").metadata().unwrap().nlink(), 2);
    let (sparse, mut end) = (File::open(folder.join("sparse")).unwrap(), [1; 9]);
    assert_eq!(sparse.read_at(&mut end, FAR - 1).unwrap(), 5);
    assert_eq!(&end[..5], b"\0end\0");
}

#[test]
fn a_folder_survives_the_round_trip_and_a_power_cut() {
    let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    populate(source.path());
    for seed in 0..10 {
        let export = target.path().join(seed.to_string());
        with_disk(seed, async |db| {
            db.disk("/data").fill_from(&source).unwrap();
            db.power_cut();
            db.disk("/data").export_to(&export).unwrap();
            db.restart();
            on(&db, || assert_populated("/data".as_ref())).await;
        });
        assert_populated(&export);
    }
}

#[sim::test]
async fn a_disk_filled_straight_after_boot_is_ready_for_it() {
    let (found, was_found) = tokio::sync::oneshot::channel();
    let mut found = Some(found);
    let db = sim::host("db").disk("/data").boot(move || {
        let found = found.take().unwrap();
        async { found.send(Path::new("/data/lib.rs").exists()) }
    });
    db.disk("/data").fill_from(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap();
    assert!(was_found.await.unwrap());
}

#[test]
fn errors_name_the_path() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("precious"), "x").unwrap();
    with_disk(0, async |db| {
        let disk = db.disk("/data");
        let missing = disk.fill_from(folder.path().join("missing")).unwrap_err();
        assert!(missing.to_string().contains("missing\": No such file"), "{missing}");
        assert_eq!(disk.export_to(&folder).unwrap_err().kind(), ErrorKind::DirectoryNotEmpty);
        assert_eq!(disk.capacity(0).fill_from(&folder).unwrap_err().kind(), ErrorKind::StorageFull);
    });
}

#[test]
fn only_a_failed_run_exports_its_disk() {
    let folder = tempfile::tempdir().unwrap();
    let run = |passes: bool| {
        Builder::new().seed(7).run(|| async {
            let db = sim::host("db").disk("/data").start();
            db.disk("/data").export_on_failure(&folder);
            on(&db, || fs::write("/data/f", "evidence").unwrap()).await;
            assert!(passes);
        })
    };
    run(true).unwrap();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    for name in ["db-seed-7", "db-seed-7-2"] {
        let report = run(false).unwrap_err().to_string();
        assert!(report.contains(&format!("/{name}\"")), "{report}");
        assert_eq!(fs::read(folder.path().join(name).join("f")).unwrap(), b"evidence");
    }
}
