//! Thread-local blocks without a thread, for glibc on x86-64.
//!
//! The `fs` register points at glibc's thread descriptor, and the thread-locals lie below it.
//! The loader makes such a block on request. We fill in the few fields of the descriptor that
//! code reads: the header, which the ABI fixes, and the thread id, whose place glibc publishes
//! for debuggers. Everything that relies on glibc's insides is in this file.

use std::arch::asm;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;
use std::sync::OnceLock;

use sim_image::Single;

use crate::outside;

/// The start of glibc's thread descriptor.
#[repr(C)]
#[derive(Clone, Copy)]
struct Header {
    block: *mut Header,
    module_table: *mut c_void,
    descriptor: *mut Header,
    multiple_threads: c_int,
    in_symbol_lookup: c_int,
    /// The stack canary, the pointer guard and processor features: the same in every thread.
    common: [usize; 6],
}

/// The thread-locals of one loaded object.
struct Segment {
    below_block: usize,
    image: &'static [u8],
    size: usize,
}

struct Glibc {
    allocate: unsafe extern "C" fn(*mut c_void) -> *mut Header,
    descriptor_size: usize,
    tid_offset: usize,
    /// All but libc's own, which hold malloc's caches and are better kept.
    segments: Vec<Segment>,
}

fn glibc() -> Option<&'static Glibc> {
    static GLIBC: Single<OnceLock<Option<Glibc>>> = Single::new(OnceLock::new());
    outside(|| GLIBC.get_or_init(Glibc::find).as_ref())
}

fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: the name is a C string.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    (!address.is_null()).then_some(address)
}

impl Glibc {
    fn find() -> Option<Glibc> {
        const HWCAP2_FSGSBASE: u64 = 2;
        type StaticInfo = unsafe extern "C" fn(*mut usize, *mut usize);
        type Allocate = unsafe extern "C" fn(*mut c_void) -> *mut Header;
        // SAFETY: each symbol is used with the type that glibc has always given it. A field
        // descriptor is three words: bits, count and offset.
        unsafe {
            if libc::getauxval(libc::AT_HWCAP2) & HWCAP2_FSGSBASE == 0 {
                return None;
            }
            let static_info: StaticInfo = std::mem::transmute(symbol(c"_dl_get_tls_static_info")?);
            let (mut static_size, mut align) = (0, 0);
            static_info(&mut static_size, &mut align);
            Some(Glibc {
                allocate: std::mem::transmute::<*mut c_void, Allocate>(symbol(
                    c"_dl_allocate_tls",
                )?),
                descriptor_size: *symbol(c"_thread_db_sizeof_pthread")?.cast::<u32>() as usize,
                tid_offset: *symbol(c"_thread_db_pthread_tid")?.cast::<u32>().add(2) as usize,
                segments: segments().into_iter().filter(|s| s.below_block <= static_size).collect(),
            })
        }
    }
}

fn segments() -> Vec<Segment> {
    // SAFETY: it only returns an address.
    let errno = unsafe { libc::__errno_location() }.addr();
    let mut found = Vec::new();
    sim_image::for_each_object(|object| {
        let Some(header) = object.headers.iter().find(|it| it.p_type == libc::PT_TLS) else {
            return;
        };
        let (start, size) = (object.thread_locals, header.p_memsz as usize);
        if !(start..start + size).contains(&errno) {
            let image = (object.bias + header.p_vaddr as usize) as *const u8;
            // SAFETY: objects with static thread-locals are never unloaded. The caller drops the others.
            let image = unsafe { std::slice::from_raw_parts(image, header.p_filesz as usize) };
            found.push(Segment { below_block: current().addr().wrapping_sub(start), image, size });
        }
    });
    found
}

#[inline(always)]
fn current() -> *mut Header {
    let block;
    // SAFETY: by the ABI, the first word of the block points to the block.
    unsafe { asm!("mov {}, fs:0", out(reg) block, options(nostack, preserves_flags, readonly)) };
    block
}

/// One thread's worth of thread-locals. Blocks are reused and never freed.
pub(super) struct Locals(*mut Header);

// SAFETY: a block that is not entered is plain memory, and `reset` ties it to its new thread.
unsafe impl Send for Locals {}

impl Locals {
    pub(super) fn are_available() -> bool {
        glibc().is_some()
    }

    pub(super) fn new() -> Locals {
        let glibc = glibc().expect("checked before the first fiber");
        // SAFETY: given null, the loader allocates the block itself.
        let mut locals = Locals(unsafe { (glibc.allocate)(null_mut()) });
        assert!(!locals.0.is_null(), "out of memory for a simulated thread");
        locals.reset();
        // SAFETY: `uselocale` cannot unwind. It sets up the tables behind `isalpha` and such.
        unsafe { locals.enter(|| libc::uselocale(-1isize as libc::locale_t)) };
        locals
    }

    /// Makes the block that of a new thread.
    pub(super) fn reset(&mut self) {
        let glibc = glibc().expect("checked before the first fiber");
        let (block, model) = (self.0, current());
        // SAFETY: both blocks have the layout that `glibc` describes, and ours is not in use.
        unsafe {
            let module_table = (*block).module_table;
            block.cast::<u8>().write_bytes(0, glibc.descriptor_size);
            block.write(Header {
                block,
                module_table,
                descriptor: block,
                multiple_threads: 1,
                in_symbol_lookup: 0,
                common: (*model).common,
            });
            // glibc's inner locks see all the fibers of a real thread as that thread.
            let tid = |block: *mut Header| block.byte_add(glibc.tid_offset).cast::<c_int>();
            tid(block).write(tid(model).read());
            for segment in &glibc.segments {
                let start = block.cast::<u8>().sub(segment.below_block);
                start.write_bytes(0, segment.size);
                start.copy_from_nonoverlapping(segment.image.as_ptr(), segment.image.len());
            }
        }
    }

    /// Runs `f` with these thread-locals.
    ///
    /// # Safety
    /// `f` must not unwind, and may touch thread-locals only behind a call that cannot be
    /// inlined: within a function, the compiler assumes that they stay where they are.
    #[inline(always)]
    pub(super) unsafe fn enter<R>(&mut self, f: impl FnOnce() -> R) -> R {
        let outer = current();
        // SAFETY: the block is complete, and `Glibc::find` saw that the instruction is allowed.
        unsafe { asm!("wrfsbase {}", in(reg) self.0, options(nostack, preserves_flags)) };
        let result = f();
        // SAFETY: this is the block that we came from.
        unsafe { asm!("wrfsbase {}", in(reg) outer, options(nostack, preserves_flags)) };
        result
    }
}
