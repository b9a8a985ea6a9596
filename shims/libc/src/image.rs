//! Where the program's statics lie in memory.

use std::ops::Range;
use std::sync::OnceLock;

/// The writable segments of this program and, if it is linked dynamically, of `std`.
pub(crate) fn statics() -> &'static [Range<usize>] {
    static SEGMENTS: OnceLock<Vec<Range<usize>>> = OnceLock::new();
    sim_kernel::outside(|| SEGMENTS.get_or_init(find_segments))
}

fn find_segments() -> Vec<Range<usize>> {
    let landmarks = [statics as *const (), std::process::exit as *const ()];
    let mut found = Vec::new();
    sim_image::for_each_object(|object| {
        if landmarks.iter().any(|landmark| object.contains(landmark.addr())) {
            found.extend(object.segments(libc::PF_W));
        }
    });
    found
}
