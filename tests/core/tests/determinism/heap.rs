//! The simulation's own heap keeps the promises of C's.

use std::ffi::{CStr, c_void};
use std::io::Error;
use std::{ptr, slice};

use sim_kernel::{heap, outside};

fn is_simulated<T>(block: *const T) -> bool {
    heap::owns(block.cast())
}

#[sim::test(seeds = 1)]
async fn rust_and_glibc_both_allocate_from_it() {
    assert!(is_simulated(&raw const *Box::new(0)));
    // SAFETY: the argument is a C string, and the copy is freed once.
    unsafe {
        let copy = libc::strdup(c"text".as_ptr());
        assert!(is_simulated(copy));
        assert_eq!(CStr::from_ptr(copy), c"text");
        libc::free(copy.cast());
    }
}

#[sim::test(seeds = 1)]
async fn a_block_keeps_its_contents_as_it_moves_between_the_heaps() {
    let mut numbers = outside(|| Vec::from_iter(0..100));
    assert!(!is_simulated(numbers.as_ptr()));
    numbers.extend(100..1_000);
    assert!(is_simulated(numbers.as_ptr()));
    outside(|| numbers.extend(1_000..100_000));
    assert!(!is_simulated(numbers.as_ptr()));
    numbers.truncate(50);
    numbers.shrink_to_fit();
    assert_eq!(numbers, Vec::from_iter(0..50));
}

fn behaves_as_documented() {
    let errno = || Error::last_os_error().raw_os_error();
    let opaque = std::hint::black_box::<*mut c_void>;
    // SAFETY: each block is used within its size, and freed once.
    unsafe {
        for size in [1, 100, 70_000, 5 << 20] {
            let dirty = opaque(libc::malloc(size));
            assert!(libc::malloc_usable_size(dirty) >= size);
            dirty.write_bytes(0xff, size);
            libc::free(opaque(dirty));
            let clean = opaque(libc::calloc(1, size));
            assert!(slice::from_raw_parts(clean.cast::<u8>(), size) == vec![0; size]);
            libc::free(clean);
        }
        for align in [8, 64, 4096, 1 << 20] {
            let mut block = ptr::null_mut();
            assert_eq!(libc::posix_memalign(&mut block, align, 24), 0);
            assert_eq!(opaque(block).addr() % align, 0);
            libc::free(block);
        }
        assert_eq!(libc::posix_memalign(&mut ptr::null_mut(), 24, 8), libc::EINVAL);
        assert!(opaque(libc::malloc(usize::MAX / 2)).is_null() && errno() == Some(libc::ENOMEM));
        assert!(opaque(libc::calloc(usize::MAX / 2, 4)).is_null());
    }
}

#[test]
fn malloc_behaves_as_documented_outside_a_simulation() {
    behaves_as_documented();
}

#[sim::test(seeds = 1)]
async fn malloc_behaves_as_documented_in_one() {
    behaves_as_documented();
}

#[sim::test(seeds = 1)]
async fn real_threads_may_free_its_blocks_at_any_moment() {
    let blocks = || Vec::from_iter((0..20_000).map(Box::new));
    let free = |blocks| outside(|| std::thread::spawn(move || drop::<Vec<_>>(blocks)));
    let threads = [free(blocks()), free(blocks())];
    let kept = [blocks(), blocks(), blocks()];
    outside(|| threads.map(|thread| thread.join().unwrap()));
    assert!(kept.iter().chain([&blocks()]).all(|kept| kept.iter().map(|n| **n).eq(0..20_000)));
}

#[sim::test(seeds = 2)]
async fn what_one_size_has_freed_serves_the_others() {
    const IN_USE: usize = 8 << 20;
    let (mut pages, mut kept) = (std::collections::BTreeSet::new(), Vec::new());
    for (round, size) in (1..=20u8).zip(
        [200, 700, 1500, 3000, 5000, 9000, 20_000, 70_000, 300_000, 1 << 20]
            .into_iter()
            .flat_map(|size| [size, size * 4 / 3]),
    ) {
        let blocks = Vec::from_iter((0..IN_USE / size).map(|_| vec![round; size]));
        let ends = blocks.iter().map(|block| block.as_ptr_range());
        pages.extend(ends.flat_map(|ends| ends.start.addr() >> 14..=ends.end.addr() >> 14));
        kept.extend(blocks.into_iter().step_by(5000).map(|block| (round, block)));
    }
    assert!(kept.iter().all(|(round, block)| *block == vec![*round; block.len()]));
    assert!(pages.len() << 14 < 6 * IN_USE, "{} MiB were touched", pages.len() >> 6);
}
