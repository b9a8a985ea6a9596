//! What other crates must have only one of, because values cross from one image to another.

use std::ffi::{CStr, c_char};

/// Statics whose value goes along with control from image to image, so that all see one.
///
/// Their addresses mean nothing, except as [futexes](crate::common_address).
pub(crate) const HANDED_OVER: &[&str] = &[
    // Where the waiters on a lock are kept.
    "parking_lot_core::HASHTABLE",
    "parking_lot_core::NUM_THREADS",
    // Who may still be reading what has been retired.
    "crossbeam_epoch::COLLECTOR",
    "arc_swap::LIST_HEAD",
    "haphazard::SHARED_DOMAIN",
    "sdd::GLOBAL_ROOT",
    // Numbers that tell threads apart.
    "std::ThreadId::COUNTER",
    "tokio::thread_id::NEXT_ID",
    "thread_local::THREAD_ID_MANAGER",
    "seize::THREAD_ID_MANAGER",
    "fragile::COUNTER",
    "regex_automata::pool::COUNTER",
    // What a map's hashes were computed with.
    "ahash::SEEDS",
    "foldhash::GLOBAL_SEED_STORAGE",
    "rapidhash::SECRET_STORAGE",
    // What an interned string is compared by.
    "string_cache::DYNAMIC_SET",
    // The features of the processor, which say how an expanded key is laid out.
    "aes::STORAGE",
    "poly1305::STORAGE",
    "polyval::STORAGE",
];

/// While this is not zero, `std` asks the thread's own count whether it is panicking.
pub(crate) const PANIC_COUNT: &str = "std::GLOBAL_PANIC_COUNT";

/// Whether this function, which has a name in Rust's `v0` mangling, always runs in the original.
/// Memory is allocated in one image and freed in another, and `std` catches only its own panics.
///
/// # Safety
/// `name` is a C string.
pub(crate) unsafe fn is_runtime_hook(name: *const c_char) -> bool {
    const HOOKS: [&str; 6] = [
        "___rust_alloc",
        "___rust_alloc_zeroed",
        "___rust_dealloc",
        "___rust_realloc",
        "___rust_start_panic",
        "___rust_panic_cleanup",
    ];
    // SAFETY: as the caller promises.
    unsafe {
        libc::strstr(name, c"___rustc".as_ptr()) as usize != 0
            && HOOKS.iter().any(|hook| CStr::from_ptr(name).to_bytes().ends_with(hook.as_bytes()))
    }
}

/// Whether this function of C always runs in the original. If it is a constructor, it has run.
pub(crate) fn is_allocator(name: &[u8]) -> bool {
    const PLAIN: [&str; 16] = [
        "malloc",
        "calloc",
        "realloc",
        "free",
        "memalign",
        "posix_memalign",
        "aligned_alloc",
        "valloc",
        "malloc_usable_size",
        "mallocx",
        "rallocx",
        "xallocx",
        "dallocx",
        "sdallocx",
        "mallctl",
        "jemalloc_constructor",
    ];
    // jemalloc's insides, of which there are thousands, are reached only through its API.
    const PREFIXES: [&str; 5] = ["_rjem_", "mi_", "_mi_process_", "sn_rust_", "tc_"];
    PLAIN.iter().any(|plain| name == plain.as_bytes())
        || (PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
            && !name.starts_with(b"_rjem_je_"))
}

/// Functions that free a block of a given size, each with its twin that needs no size.
///
/// `Bytes::truncate` compares a vtable with its own image's static. On another image's buffer it
/// loses track of the capacity, and later frees the block with too small a size.
pub(crate) const SIZED_FREES: [(&[u8], &[u8]); 2] =
    [(b"_rjem_sdallocx", b"_rjem_free"), (b"sdallocx", b"free")];

/// Whether this constructor sets up the real process, and so must not run again in a copy.
pub(crate) fn is_for_the_real_process(name: &[u8]) -> bool {
    is_allocator(name)
        || name.starts_with(b"__llvm_profile")
        || name.starts_with(b"_GLOBAL__sub_I_InstrProfiling")
        || name == b"frame_dummy"
}
