//! Addresses repeat even if the user's allocator remembers every allocation ever made, and calls
//! libc as jemalloc and mimalloc do.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use sim_tests::rerun::{Rerun, scenario};

const ARENA_BYTES: usize = 1 << 29;

static mut ARENA: [u8; ARENA_BYTES] = [0; ARENA_BYTES];

struct Bump(AtomicUsize);

#[global_allocator]
static BUMP: Bump = Bump(AtomicUsize::new(0));

/// Drawn by each thread at its first allocation, which must not lead to another.
fn gap() -> usize {
    thread_local!(static GAP: Cell<Option<u8>> = const { Cell::new(None) });
    let gap = GAP.get().unwrap_or_else(|| {
        let mut byte = 0u8;
        // SAFETY: there is room for one byte.
        unsafe { libc::syscall(libc::SYS_getrandom, &raw mut byte, 1, 0) };
        byte
    });
    GAP.set(Some(gap));
    gap.into()
}

// SAFETY: each call gets an aligned range of the arena that no other gets.
unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        std::hint::black_box(Instant::now());
        let padded = layout.size() + layout.align() + gap();
        let offset = self.0.fetch_add(padded, Relaxed);
        if offset + padded > ARENA_BYTES {
            return std::ptr::null_mut();
        }
        let start = (&raw mut ARENA).cast::<u8>().wrapping_add(offset);
        start.wrapping_add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[sim::test(seeds = 6)]
#[ignore = "run by the tests below"]
async fn subject() {
    for _ in 0..100 {
        sim::yield_now().await;
    }
    let block = std::thread::spawn(|| Box::new(0)).join().unwrap();
    println!("address {block:p}");
    assert!(scenario() != "fail");
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("subject", scenario).args(["--nocapture"])
}

#[test]
fn a_seed_has_the_same_addresses_however_it_is_run() {
    let alone = rerun("").env("SIM_SEED", "5").passes();
    for (name, value) in [("SIM_JOBS", "1"), ("SIM_JOBS", "4"), ("SIM_CHECK", "1")] {
        let sweep = rerun("").env(name, value).passes();
        assert_eq!(sweep.after("address ")[5], alone.after("address ")[0], "{name}={value}");
    }
    let in_place = rerun("").env("SIM_SEED", "5").env("SIM_DEBUG", "1").passes();
    assert_eq!(in_place.after("address "), alone.after("address "));
}

#[test]
fn a_replay_has_the_addresses_of_its_recording() {
    let recorded = rerun("fail").env("SIM_CPU", "measured").fails();
    let replayed = Rerun::paste(recorded.replay_line(), "fail").fails();
    assert_eq!(replayed.after("address ")[0], recorded.after("address ")[0]);
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "broken invariant")]
async fn the_panic_of_a_detached_task_is_seen_without_malloc() {
    sim::host("db")
        .start()
        .spawn(async { drop(tokio::spawn(async { panic!("broken invariant") })) });
    sim::sleep(std::time::Duration::from_secs(1)).await;
}

#[sim::test(seeds = 1)]
async fn one_that_is_caught_or_collected_is_still_excused() {
    let catches = async { drop(std::panic::catch_unwind(|| panic!("caught"))) };
    tokio::spawn(catches).await.unwrap();
    tokio::spawn(async { panic!("collected") }).await.unwrap_err();
}

#[test]
fn a_limit_on_memory_is_refused_rather_than_ignored() {
    let run = sim::Builder::new().run(|| async { sim::host("a").memory(1 << 30).start() });
    assert!(run.unwrap_err().to_string().contains("an allocator of its own"));
}
