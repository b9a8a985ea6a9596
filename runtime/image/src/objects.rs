//! The executable and the libraries, as the loader has mapped them.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use libc::{Elf64_Phdr, dl_phdr_info};

/// One of them.
pub struct Object<'a> {
    /// What the loader has added to the addresses in its headers.
    pub bias: usize,
    /// Its program headers.
    pub headers: &'a [Elf64_Phdr],
    /// Where the calling thread has its thread-locals, or 0.
    pub thread_locals: usize,
}

impl Object<'_> {
    /// Where its segments lie that have all of the `PF_*` `flags`.
    pub fn segments(&self, flags: u32) -> impl Iterator<Item = Range<usize>> {
        let is_wanted =
            move |it: &&Elf64_Phdr| it.p_type == libc::PT_LOAD && it.p_flags & flags == flags;
        self.headers.iter().filter(is_wanted).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            start..start + header.p_memsz as usize
        })
    }

    /// Whether `address` is in any of its segments.
    pub fn contains(&self, address: usize) -> bool {
        self.segments(0).any(|segment| segment.contains(&address))
    }
}

/// Shows each to `visit`. Allocates nothing.
pub fn for_each_object<F: FnMut(Object<'_>)>(mut visit: F) {
    unsafe extern "C" fn show<F: FnMut(Object<'_>)>(
        object: *mut dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object with that many headers, and hands back `visit`.
        let (object, headers, visit) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object, headers, &mut *visit.cast::<F>())
        };
        let (bias, thread_locals) = (object.dlpi_addr as usize, object.dlpi_tls_data.addr());
        visit(Object { bias, headers, thread_locals });
        0
    }
    // SAFETY: `show` is given the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(show::<F>), (&raw mut visit).cast()) };
}
