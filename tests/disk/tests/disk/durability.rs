//! What a crash and a power cut leave behind.

use std::collections::BTreeSet;
use std::fs::{self, File, OpenOptions};
use std::io::Write;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::Duration;

use sim_disk_tests::{on, sync, with_disk};
use sim_kernel::Rng;

const SEEDS: u64 = 100;

/// Everything that `look` sees after `work` and a power cut, over many seeds.
fn outcomes<T: Ord + 'static>(work: fn(), look: fn() -> T) -> BTreeSet<T> {
    let outcome = |seed| {
        with_disk(seed, async |db| {
            on(&db, work).await;
            db.power_cut();
            db.restart();
            on(&db, look).await
        })
    };
    (0..SEEDS).map(outcome).collect()
}

fn put(path: &str, bytes: impl AsRef<[u8]>) {
    fs::write(path, bytes).unwrap();
    sync(path);
    sync(Path::new(path).parent().unwrap());
}

fn writable(path: &str) -> File {
    File::options().write(true).open(path).unwrap()
}

fn text(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_else(|_| "-".into()).replace('\0', "0")
}

/// A letter for each sector of `/data/f`, which must be all that letter.
fn sectors() -> String {
    let letter = |sector: &[u8]| {
        assert!(sector.iter().all(|byte| *byte == sector[0]), "a sector was torn");
        char::from(sector[0])
    };
    text("/data/f").as_bytes().chunks(512).map(letter).collect()
}

fn set<const N: usize>(expected: [&str; N]) -> BTreeSet<String> {
    expected.map(String::from).into()
}

#[test]
fn a_crash_keeps_everything_written() {
    for seed in 0..20 {
        with_disk(seed, async |db| {
            on(&db, || fs::write("/data/f", "unsynced").unwrap()).await;
            db.crash();
            db.restart();
            assert_eq!(on(&db, || text("/data/f")).await, "unsynced");
        });
    }
}

#[test]
fn what_a_crash_kept_is_still_not_synced() {
    let outcome = |seed| {
        with_disk(seed, async |db| {
            on(&db, || fs::write("/data/f", "x").unwrap()).await;
            db.crash();
            db.power_cut();
            db.restart();
            on(&db, || text("/data/f")).await
        })
    };
    assert_eq!((0..SEEDS).map(outcome).collect::<BTreeSet<_>>(), set(["-", "", "0", "x"]));
}

#[test]
fn an_overwrite_is_kept_lost_torn_or_reordered() {
    let work = || {
        put("/data/f", [b'o'; 1024]);
        writable("/data/f").write_all(&[b'n'; 1024]).unwrap();
    };
    assert_eq!(outcomes(work, sectors), set(["oo", "no", "on", "nn"]));
}

#[test]
fn a_version_between_two_syncs_can_be_the_one_left() {
    let work = || {
        put("/data/f", [b'a'; 1024]);
        [b'b', b'c']
            .into_iter()
            .for_each(|byte| writable("/data/f").write_all(&[byte; 1024]).unwrap());
    };
    let first_sectors = outcomes(work, || sectors()[..1].to_owned());
    assert_eq!(first_sectors, set(["a", "b", "c"]));
}

#[test]
fn a_sync_of_other_pages_saves_no_version_of_this_one() {
    let work = || {
        put("/data/f", [b'a'; 8192]);
        let synced =
            File::options().write(true).custom_flags(libc::O_DSYNC).open("/data/f").unwrap();
        writable("/data/f").write_all(&[b'b'; 512]).unwrap();
        synced.write_all_at(b"z", 8192).unwrap();
        writable("/data/f").write_all(&[b'c'; 512]).unwrap();
    };
    assert_eq!(outcomes(work, || sectors()[..1].to_owned()), set(["a", "b", "c"]));
}

#[test]
fn a_sync_that_has_only_begun_saves_nothing_of_a_page_that_is_written_again() {
    let work = || {
        put("/data/f", [b'a'; 512]);
        writable("/data/f").write_all(&[b'b'; 512]).unwrap();
        std::thread::spawn(|| sync("/data/f"));
        std::thread::sleep(Duration::from_micros(100));
        writable("/data/f").write_all(&[b'c'; 512]).unwrap();
    };
    assert_eq!(outcomes(work, sectors), set(["a", "b", "c"]));
}

#[test]
fn an_append_may_leave_zeros_but_spares_what_was_synced() {
    let work = || {
        put("/data/f", "old");
        writable("/data/f").write_all_at(b"new", 3).unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["old", "old000", "oldnew"]));
}

#[test]
fn rewriting_a_file_in_place_can_leave_it_empty() {
    let work = || {
        put("/data/f", "older");
        fs::write("/data/f", "new").unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["older", "", "000", "new"]));
}

#[test]
fn syncing_a_file_does_not_sync_its_name() {
    let work = || {
        fs::write("/data/f", "x").unwrap();
        sync("/data/f");
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["-", "x"]));
}

#[test]
fn syncing_a_directory_does_not_sync_its_own_name() {
    let work = || {
        fs::create_dir("/data/d").unwrap();
        put("/data/d/f", "x");
    };
    assert_eq!(outcomes(work, || text("/data/d/f")), set(["-", "x"]));
}

#[test]
fn a_rename_is_atomic_and_safe_once_its_directory_is_synced() {
    fn replace() {
        put("/data/f", "old");
        fs::write("/data/f.new", "new").unwrap();
        sync("/data/f.new");
        fs::rename("/data/f.new", "/data/f").unwrap();
    }
    let both = || format!("{} {}", text("/data/f"), text("/data/f.new"));
    assert_eq!(outcomes(replace, both), set(["old -", "old new", "new -"]));
    let replace_and_sync = || {
        replace();
        sync("/data");
    };
    assert_eq!(outcomes(replace_and_sync, both), set(["new -"]));
}

#[test]
fn a_file_moved_into_a_new_directory_never_vanishes() {
    let work = || {
        put("/data/f", "x");
        fs::create_dir_all("/data/a/b").unwrap();
        fs::rename("/data/f", "/data/a/b/f").unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/f") + &text("/data/a/b/f")), set(["x-", "-x"]));
}

#[test]
fn deletions_can_be_undone_in_any_order() {
    let work = || {
        ["/data/a", "/data/b"].into_iter().for_each(|path| put(path, "x"));
        ["/data/a", "/data/b"].into_iter().for_each(|path| fs::remove_file(path).unwrap());
    };
    assert_eq!(
        outcomes(work, || text("/data/a") + &text("/data/b")),
        set(["xx", "x-", "-x", "--"])
    );
}

#[test]
fn o_sync_and_sync_need_no_fsync() {
    let work = || {
        fs::write("/data/a", "x").unwrap();
        fs::write("/data/b", "").unwrap();
        // SAFETY: it takes no arguments.
        unsafe { libc::sync() };
        let file = OpenOptions::new().write(true).custom_flags(libc::O_DSYNC).open("/data/b");
        file.unwrap().write_all(b"y").unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/a") + &text("/data/b")), set(["xy"]));
}

#[test]
fn a_c_stream_keeps_to_o_sync() {
    let work = || {
        put("/data/f", "");
        // SAFETY: the strings are C strings, and the stream is open.
        unsafe {
            let fd = libc::open(c"/data/f".as_ptr(), libc::O_WRONLY | libc::O_SYNC);
            let stream = libc::fdopen(fd, c"w".as_ptr());
            libc::fputs(c"kept".as_ptr(), stream);
            assert_eq!(libc::fclose(stream), 0);
        }
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["kept"]));
}

#[test]
fn a_power_cut_leaves_no_two_files_with_one_number() {
    let work = || {
        put("/data/old", "");
        fs::remove_file("/data/old").unwrap();
        fs::write("/data/new", "").unwrap();
    };
    let numbers = || ["/data/old", "/data/new"].map(|path| Some(fs::metadata(path).ok()?.ino()));
    let expected = [[None, None], [None, Some(3)], [Some(3), None], [Some(4), Some(3)]];
    assert_eq!(outcomes(work, numbers), expected.into());
}

#[test]
fn a_sync_does_not_cover_what_is_written_while_it_runs() {
    let work = || {
        put("/data/f", "");
        let file = writable("/data/f");
        file.write_all_at(b"a", 0).unwrap();
        std::thread::scope(|scope| {
            scope.spawn(|| file.sync_all().unwrap());
            std::thread::sleep(Duration::from_micros(100));
            file.write_all_at(b"b", 1).unwrap();
        });
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["a", "a0", "ab"]));
}

#[test]
fn the_destructors_of_a_dead_process_write_nothing() {
    struct Tidy(std::io::BufWriter<File>);
    impl Drop for Tidy {
        fn drop(&mut self) {
            let _ = (self.0.flush(), fs::remove_file("/data/f"), fs::write("/data/g", "bye"));
        }
    }
    with_disk(0, async |db| {
        db.spawn(async {
            let mut tidy = Tidy(std::io::BufWriter::new(File::create("/data/f").unwrap()));
            tidy.0.write_all(b"buffered").unwrap();
            std::future::pending::<()>().await;
        });
        sim::sleep(Duration::from_secs(1)).await;
        db.restart();
        assert_eq!(on(&db, || [text("/data/f"), text("/data/g")]).await, ["", "-"]);
    });
}

/// Moves one synced file, and the directories around it, at random.
fn shuffle(rng: &mut Rng) {
    for _ in 0..60 {
        let [from, to] = [(); 2].map(|()| {
            let names = (0..=rng.below(2)).map(|_| ["/a", "/b", "/c"][rng.pick(3)]);
            format!("/data{}", names.collect::<String>())
        });
        let _ = match rng.below(10) {
            0..3 => fs::create_dir(from),
            3 => fs::remove_dir(from),
            4 if rng.chance(0.3) => File::open(from).and_then(|file| file.sync_all()),
            _ => fs::rename(from, to),
        };
    }
}

/// Counts the files under `directory`, checking its link count on the way.
fn count_files(directory: &Path) -> usize {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let (directories, files): (Vec<_>, Vec<_>) = entries.partition(|path| path.is_dir());
    assert_eq!(directory.metadata().unwrap().nlink(), 2 + directories.len() as u64);
    for below in &directories {
        assert_eq!(below.join("..").canonicalize().unwrap(), directory);
    }
    files.len() + directories.iter().map(|below| count_files(below)).sum::<usize>()
}

#[test]
fn no_mix_of_lost_renames_loses_or_doubles_a_synced_file() {
    for seed in 0..SEEDS {
        with_disk(seed, async |db| {
            on(&db, || put("/data/a", "x")).await;
            for round in 0..3 {
                on(&db, move || shuffle(&mut Rng::stream("test", round))).await;
                db.power_cut();
                db.restart();
                assert_eq!(on(&db, || count_files("/data".as_ref())).await, 1, "seed {seed}");
                assert_eq!(db.disk("/data").used(), 4096);
            }
        });
    }
}

/// Writes, truncates and syncs at random. Returns each state since the last sync, that included.
fn scribble(rng: &mut Rng) -> Vec<Vec<u8>> {
    let file = writable("/data/f");
    let mut states = vec![fs::read("/data/f").unwrap()];
    for step in 1..=rng.below(12) as u8 {
        match rng.below(6) {
            0 => file.set_len(rng.below(9000)).unwrap(),
            1 => file.sync_data().map(|()| states.clear()).unwrap(),
            _ => file.write_all_at(&vec![step; rng.pick(3000)], rng.below(6000)).unwrap(),
        }
        states.push(fs::read("/data/f").unwrap());
    }
    states
}

#[test]
fn every_byte_left_was_there_at_or_after_the_last_sync() {
    for seed in 0..SEEDS {
        with_disk(seed, async |db| {
            on(&db, || put("/data/f", [0xff; 5000])).await;
            for round in 0..3 {
                let states = on(&db, move || scribble(&mut Rng::stream("test", round))).await;
                db.power_cut();
                db.restart();
                let left = on(&db, || fs::read("/data/f").unwrap()).await;
                assert!(states.iter().any(|state| state.len() <= left.len()), "seed {seed}");
                assert!(states.iter().any(|state| state.len() >= left.len()), "seed {seed}");
                for (at, byte) in left.iter().enumerate().step_by(7) {
                    let was_there = |state: &Vec<u8>| state.get(at).unwrap_or(&0) == byte;
                    assert!(states.iter().any(was_there), "seed {seed}, byte {at}");
                }
            }
        });
    }
}

#[test]
fn an_append_that_was_truncated_away_can_come_back() {
    let work = || {
        put("/data/f", "old");
        writable("/data/f").write_all_at(b"new", 3).unwrap();
        writable("/data/f").set_len(3).unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/f")), set(["old", "oldnew"]));
}

#[test]
fn a_write_can_outlive_the_truncation_before_it() {
    let work = || {
        put("/data/f", [b'a'; 1536]);
        writable("/data/f").set_len(512).unwrap();
        writable("/data/f").write_all_at(&[b'b'; 512], 512).unwrap();
    };
    assert!(outcomes(work, sectors).contains("aba"));
}

#[test]
fn a_file_can_end_between_two_appends() {
    let work = || {
        put("/data/f", "old");
        writable("/data/f").write_all_at(b"a", 3).unwrap();
        writable("/data/f").write_all_at(b"b", 4).unwrap();
    };
    assert!(outcomes(work, || text("/data/f")).contains("olda"));
}

#[test]
fn moving_a_new_file_into_a_directory_does_not_sync_its_name() {
    let work = || {
        fs::create_dir("/data/d").unwrap();
        fs::write("/data/tmp", "x").unwrap();
        sync("/data/tmp");
        fs::rename("/data/tmp", "/data/d/f").unwrap();
        sync("/data/d");
    };
    assert_eq!(outcomes(work, || text("/data/d/f")), set(["-", "x"]));
}

#[test]
fn a_failed_sync_does_not_undo_one_that_overlaps_it() {
    for seed in 0..20 {
        with_disk(seed, async |db| {
            on(&db, || put("/data/f", "a")).await;
            db.disk("/data").sync_errors(1.0).sync_cost(Duration::from_secs(1));
            let syncing = db.spawn(async move {
                let file = writable("/data/f");
                std::thread::scope(|scope| {
                    for byte in [b"b", b"c"] {
                        file.write_all_at(byte, 0).unwrap();
                        scope.spawn(|| file.sync_all());
                        std::thread::sleep(Duration::from_millis(100));
                    }
                    file.write_all_at(b"d", 0).unwrap();
                })
            });
            sim::sleep(Duration::from_millis(50)).await;
            db.disk("/data").sync_errors(0.0);
            syncing.await.unwrap();
            db.power_cut();
            db.restart();
            assert!(set(["c", "d"]).contains(&on(&db, || text("/data/f")).await), "seed {seed}");
        });
    }
}

#[test]
fn an_unsynced_link_does_not_put_a_moved_file_at_risk() {
    let work = || {
        put("/data/a", "x");
        fs::hard_link("/data/a", "/data/b").unwrap();
        fs::create_dir("/data/d").unwrap();
        fs::rename("/data/a", "/data/d/f").unwrap();
        sync("/data/d");
    };
    assert_eq!(outcomes(work, || text("/data/d/f")), set(["x"]));
}

#[test]
fn a_recycled_file_has_no_length_of_its_earlier_life() {
    let work = || {
        put("/data/f", [b'a'; 600]);
        writable("/data/f").write_all_at(&[b'a'; 400], 600).unwrap();
        writable("/data/f").set_len(0).unwrap();
        sync("/data/f");
        writable("/data/f").set_len(4096).unwrap();
    };
    assert_eq!(outcomes(work, || text("/data/f").len()), [0, 4096].into());
}
