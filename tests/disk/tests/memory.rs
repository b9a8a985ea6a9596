//! A disk's memory follows the data stored. This is a binary of its own to count allocations.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicIsize, Ordering::Relaxed};
use std::time::Duration;

use sim_disk_tests::{on, sync, with_disk};

const KIB: isize = 1024;
const TERABYTE: u64 = 1 << 40;

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);
static TOTAL_BYTES: AtomicIsize = AtomicIsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it hands every call on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        TOTAL_BYTES.fetch_add(layout.size() as isize, Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the contract is the same.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Checks how much more memory is in use after `work`, and after a power cut that follows.
fn assert_holds_under(limit: isize, name: &str, work: fn()) {
    with_disk(0, async |db| {
        let before = LIVE_BYTES.load(Relaxed);
        on(&db, work).await;
        let held = LIVE_BYTES.load(Relaxed) - before;
        db.power_cut();
        let most = held.max(LIVE_BYTES.load(Relaxed) - before);
        println!("{name}: {} KiB", most / KIB);
        assert!(most < limit, "{name} holds {most} bytes");
    });
}

/// What `cuts` power cuts allocate, and the CPU time that they take, each with one file unsynced.
fn cost_of_cuts(synced_files: usize, cuts: usize) -> (isize, Duration) {
    let cpu_time = || {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: there is room for the answer.
        sim_kernel::outside(|| unsafe {
            libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut time)
        });
        Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
    };
    with_disk(0, async |db| {
        on(&db, move || {
            (0..synced_files).for_each(|it| fs::write(format!("/data/{it}"), "x").unwrap());
            // SAFETY: it takes no arguments.
            unsafe { libc::sync() };
        })
        .await;
        let before = (TOTAL_BYTES.load(Relaxed), cpu_time());
        for _ in 0..cuts {
            on(&db, || fs::write("/data/0", "y").unwrap()).await;
            db.power_cut();
            db.restart();
        }
        (TOTAL_BYTES.load(Relaxed) - before.0, cpu_time() - before.1)
    })
}

#[test]
#[ignore = "a benchmark"]
fn ten_times_the_files_and_cuts() {
    for (files, cuts) in [(2_000, 200), (20_000, 2_000)] {
        println!("{files} files, {cuts} cuts: {:?}", cost_of_cuts(files, cuts).1);
    }
}

/// One test, for the count is of the whole process.
#[test]
fn memory_follows_the_data_stored() {
    let [few, many] = [100, 2000].map(|files| cost_of_cuts(files, 20).0);
    assert!(
        many < few + few / 4,
        "cuts allocate {few} bytes among few files, and {many} among many"
    );
    assert_holds_under(64 * KIB, "a sparse 1 TiB file", || {
        let file = File::create("/data/f").unwrap();
        file.set_len(TERABYTE).unwrap();
        file.write_all_at(b"middle", TERABYTE / 2).unwrap();
        file.sync_all().unwrap();
        file.set_len(1).unwrap();
        file.write_all_at(b"end", TERABYTE).unwrap();
    });
    assert_holds_under(4200 * KIB, "4 MiB of data", || {
        fs::write("/data/f", vec![1; 4 << 20]).unwrap();
        sync("/data/f");
    });
    assert_holds_under(256 * KIB, "64 KiB overwritten by 50,000 unsynced writes", || {
        let file = File::create("/data/f").unwrap();
        (0..50_000).for_each(|n| file.write_all_at(&[n as u8 | 1; 4096], n % 16 * 4096).unwrap());
    });
    assert_holds_under(6000 * KIB, "64 KiB replaced by 3,000 unsynced renames", || {
        for _ in 0..3000 {
            fs::write("/data/f.new", [1; 64 << 10]).unwrap();
            fs::rename("/data/f.new", "/data/f").unwrap();
        }
    });
    assert_holds_under(1000 * KIB, "10,000 files made and deleted", || {
        for n in 0..10_000 {
            File::create(format!("/data/{n}")).unwrap();
            fs::remove_file(format!("/data/{n}")).unwrap();
        }
    });
}
