//! Where the program's statics lie in memory.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::slice;

use libc::dl_phdr_info;

/// Whether `address` is that of a static of this program or of its standard library.
pub(crate) fn holds_statics_at(address: usize) -> bool {
    let mut found = false;
    for_each_segment(&mut |segment| found |= segment.contains(&address));
    found
}

/// Visits the writable segments of this program and, if it is linked dynamically, of `std`.
pub(crate) fn for_each_segment(mut visit: &mut dyn FnMut(Range<usize>)) {
    unsafe extern "C" fn visit_object(
        object: *mut dl_phdr_info,
        _size: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object, and hands back the pointer given below.
        let (object, visit) =
            unsafe { (&*object, &mut *visit.cast::<&mut dyn FnMut(Range<usize>)>()) };
        // SAFETY: the object has that many program headers.
        let headers = unsafe { slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        let segments =
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = (object.dlpi_addr + header.p_vaddr) as usize;
                (start..start + header.p_memsz as usize, header.p_flags & libc::PF_W != 0)
            });
        let landmarks = [holds_statics_at as *const (), std::process::exit as *const ()];
        if segments.clone().any(|(range, _)| landmarks.iter().any(|at| range.contains(&at.addr())))
        {
            segments.filter(|(_, writable)| *writable).for_each(|(range, _)| visit(range));
        }
        0
    }

    // SAFETY: `visit_object` is given the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit_object), (&raw mut visit).cast()) };
}
