//! What a failure's report and the timeline say that a power cut took.

use std::fs;

use sim_disk_tests::{Folder, names, on, report, sync};
use sim_tests::rerun::{Rerun, scenario};

async fn cut_after(work: fn()) {
    let db = sim::host("db").disk("/data").start();
    on(&db, work).await;
    db.power_cut();
}

fn reports(work: fn()) -> String {
    let fail = async || {
        cut_after(work).await;
        panic!("a commit is missing");
    };
    (0..12).map(|seed| report(seed, fail)).collect()
}

#[test]
fn a_report_names_the_sync_that_each_loss_lacked() {
    let reports = reports(|| {
        ["/data/old", "/data/next", "/data/log"].iter().for_each(|it| fs::write(it, "").unwrap());
        sync("/data");
        fs::write("/data/log", [1; 600]).unwrap();
        fs::create_dir("/data/tables").unwrap();
        fs::remove_file("/data/old").unwrap();
        fs::rename("/data/next", "/data/current").unwrap();
    });
    for line in [
        "the power cut of host \"db\" at ",
        "the name /data/tables, for lack of an fsync of the directory /data",
        "the removal of /data/old, for lack of an fsync of the directory /data",
        "the rename of /data/next to /data/current, for lack of an fsync of the directory /data",
        "2 sectors written to /data/log (its length went from 600 to 0), for lack of an fsync of the file",
    ] {
        assert!(reports.contains(line), "no {line:?} in {reports}");
    }
}

#[test]
fn a_cut_that_took_nothing_is_not_reported() {
    let reports = reports(|| {
        fs::write("/data/log", "x").unwrap();
        ["/data/log", "/data"].iter().for_each(sync);
    });
    assert!(!reports.contains("discarded"), "{reports}");
}

#[sim::test]
#[ignore = "fails on purpose, for the test below"]
async fn forgets_the_directory() {
    for host in 0..12 {
        let db = sim::host(&format!("db{host}")).disk("/data").start();
        on(&db, || (fs::write("/data/log", "entry").unwrap(), sync("/data/log"))).await;
        db.power_cut();
    }
    assert!(scenario().is_empty());
}

#[test]
fn the_timeline_shows_writes_syncs_and_losses() {
    let folder = Folder::new();
    let rerun = Rerun::new("losses::forgets_the_directory", "fail").env("SIM_SEED", "1");
    rerun.env("SIM_TRACE", &*folder).fails();
    let file = names(&*folder).into_iter().find(|name| name.ends_with(".json")).unwrap();
    let timeline = fs::read_to_string(folder.join(file)).unwrap();
    for text in
        ["wrote 5 bytes at 0 of /data/log", "synced /data/log", "discarded the name /data/log"]
    {
        assert!(timeline.contains(text), "no {text:?}");
    }
}
