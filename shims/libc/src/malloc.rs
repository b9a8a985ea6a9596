//! The `malloc` family.
//!
//! Addresses leak into behaviour, through hash seeds and the order of pointers. A simulation that
//! has a process to itself therefore allocates from the kernel's heap, which starts the same for
//! every run, while the harness and the recording stay on glibc's. A block may be freed or resized
//! on either side: its address says where it came from.
//!
//! `dlsym` itself allocates, so the way out is glibc's `__libc_` aliases.

use std::ffi::{c_int, c_void};
use std::ptr;

use sim_kernel::heap;
use sim_os::process::heap::{allocated, freed};

use crate::real::{real, refuse};

/// What `malloc` promises: the alignment of `max_align_t`.
const ALIGN: usize = 16;

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut c_void;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut c_void;
    safe fn __libc_memalign(align: usize, size: usize) -> *mut c_void;
    fn __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void;
    fn __libc_free(block: *mut c_void);
}

real! {
    fn malloc_usable_size(block: *mut c_void) -> usize;
}

/// Gives each function its C name as a weak symbol, which stable Rust cannot. An allocator that
/// replaces `malloc` itself, as jemalloc and mimalloc may, then wins instead of failing to link.
macro_rules! define_weakly {
    ($jump:literal: $($name:ident)*) => {$(
        std::arch::global_asm!(
            concat!(".weak ", stringify!($name)),
            concat!(".type ", stringify!($name), ", %function"),
            ".balign 4",
            concat!(stringify!($name), ": ", $jump, " {}"),
            sym $name,
        );
    )*};
    ($($name:ident)*) => {
        cfg_select! {
            target_arch = "x86_64" => { define_weakly!("jmp": $($name)*); }
            target_arch = "aarch64" => { define_weakly!("b": $($name)*); }
        }
    };
}

define_weakly!(malloc calloc memalign aligned_alloc posix_memalign free malloc_usable_size realloc);

#[inline(always)]
fn or_out_of_memory(block: *mut u8, size: usize) -> *mut c_void {
    if block.is_null() { refuse(libc::ENOMEM) } else { counted(block.cast(), size) }
}

#[inline]
fn counted(block: *mut c_void, size: usize) -> *mut c_void {
    allocated(block.addr(), size);
    block
}

#[unsafe(export_name = "sim_malloc")]
extern "C" fn malloc(size: usize) -> *mut c_void {
    if !heap::is_active() {
        return counted(__libc_malloc(size), size);
    }
    // SAFETY: the heap is active.
    or_out_of_memory(unsafe { heap::allocate(size, ALIGN) }, size)
}

#[unsafe(export_name = "sim_calloc")]
extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    if !heap::is_active() {
        return counted(__libc_calloc(count, size), count.wrapping_mul(size));
    }
    let Some(size) = count.checked_mul(size) else { return refuse(libc::ENOMEM) };
    // SAFETY: the heap is active.
    or_out_of_memory(unsafe { heap::allocate_zeroed(size) }, size)
}

#[unsafe(export_name = "sim_memalign")]
extern "C" fn memalign(align: usize, size: usize) -> *mut c_void {
    if !heap::is_active() {
        return counted(__libc_memalign(align, size), size);
    }
    let Some(align) = align.checked_next_power_of_two() else { return refuse(libc::EINVAL) };
    // SAFETY: the heap is active, and the alignment is a power of two.
    or_out_of_memory(unsafe { heap::allocate(size, align) }, size)
}

#[unsafe(export_name = "sim_aligned_alloc")]
extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    memalign(align, size)
}

#[unsafe(export_name = "sim_posix_memalign")]
unsafe extern "C" fn posix_memalign(result: *mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<usize>() {
        return libc::EINVAL;
    }
    let block = memalign(align, size);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller passes a place for the result.
    unsafe { result.write(block) };
    0
}

#[unsafe(export_name = "sim_free")]
unsafe extern "C" fn free(block: *mut c_void) {
    crate::unwinding::freeing(block.addr());
    freed(block.addr());
    // SAFETY: the caller gives up a block, and it goes back to the heap that it came from.
    unsafe {
        if heap::owns(block.cast()) { heap::release(block.cast()) } else { __libc_free(block) }
    }
}

#[unsafe(export_name = "sim_malloc_usable_size")]
unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    // SAFETY: the caller passes a live block, and the heap that it came from is asked.
    unsafe {
        if heap::owns(block.cast()) {
            heap::usable_size(block.cast())
        } else {
            malloc_usable_size::real(block)
        }
    }
}

#[unsafe(export_name = "sim_realloc")]
unsafe extern "C" fn realloc(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        return malloc(size);
    }
    // SAFETY: the caller passes a live block. It is used no more once it has been freed, and
    // neither block is shorter than the copy.
    unsafe {
        freed(block.addr());
        if !heap::is_active() && !heap::owns(block.cast()) {
            return counted(__libc_realloc(block, size), size);
        }
        if size == 0 {
            free(block);
            return ptr::null_mut();
        }
        let capacity = malloc_usable_size(block);
        if heap::owns(block.cast()) && (capacity / 2..=capacity).contains(&size) {
            return counted(block, size);
        }
        let moved = malloc(size);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, size.min(capacity));
            free(block);
        }
        moved
    }
}
