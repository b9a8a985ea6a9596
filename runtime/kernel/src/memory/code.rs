//! Where the loader has put code.

use std::ops::Range;

/// The code of the executable or library that has `address` in any of its segments.
pub(crate) fn around(address: usize) -> Range<usize> {
    let mut found = None;
    sim_image::for_each_object(|object| {
        if object.contains(address) {
            found = object.segments(libc::PF_X).next();
        }
    });
    found.unwrap_or(address..address)
}
