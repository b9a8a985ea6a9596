//! Where the program's statics lie in memory.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use libc::dl_phdr_info;

/// The writable segments of this program and, if it is linked dynamically, of `std`.
pub(crate) fn statics() -> &'static [Range<usize>] {
    static SEGMENTS: OnceLock<Vec<Range<usize>>> = OnceLock::new();
    sim_kernel::outside(|| SEGMENTS.get_or_init(find_segments))
}

fn find_segments() -> Vec<Range<usize>> {
    unsafe extern "C" fn visit_object(
        object: *mut dl_phdr_info,
        _size: usize,
        found: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object, and hands back the pointer given below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Vec<Range<usize>>>()) };
        // SAFETY: the object has that many program headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let segments =
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = (object.dlpi_addr + header.p_vaddr) as usize;
                (start..start + header.p_memsz as usize, header.p_flags & libc::PF_W != 0)
            });
        let landmarks = [statics as *const (), std::process::exit as *const ()];
        if segments.clone().any(|(range, _)| landmarks.iter().any(|at| range.contains(&at.addr())))
        {
            found.extend(segments.filter_map(|(range, writable)| writable.then_some(range)));
        }
        0
    }

    let mut found = Vec::new();
    // SAFETY: `visit_object` is given the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit_object), (&raw mut found).cast()) };
    found
}
