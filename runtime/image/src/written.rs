//! Telling which statics a copy has changed.

use std::slice;

use crate::elf::{Pattern, Static};
use crate::template::{Template, Word};

/// The paths of those in `module`, or below it, that a copy at one of `distances` has changed to
/// something else than the original has.
pub(crate) fn list(template: &Template, distances: &[usize], module: &str) -> Vec<String> {
    let candidates = Pattern::new(module).select(&template.statics).into_iter();
    let paths = candidates.filter_map(|item| {
        let path = format!("{:#}", rustc_demangle::demangle(item.name.to_str().ok()?));
        // `lazy_static!` hides its value in the type's `Deref`.
        let path =
            path.strip_prefix('<').map_or(&*path, |path| path.split(' ').next().unwrap_or(path));
        // Those of macros, such as the call sites of `tracing`, begin with two underscores.
        let is_own = path.strip_prefix(module)?.starts_with("::") && !path.contains("::__");
        (is_own && has_changed(template, distances, item))
            .then(|| path.replace("{{closure}}::", ""))
    });
    let mut paths: Vec<_> = paths.collect();
    paths.sort_by(Ord::cmp);
    paths
}

fn has_changed(template: &Template, distances: &[usize], item: &Static) -> bool {
    let (start, length) = (item.place.start - template.data.start, item.place.len());
    let initial = template.initial.get(start..start + length);
    let offsets = template.pointers.iter().map(|&at| (at as usize).wrapping_sub(start));
    let pointers: Vec<_> = offsets.filter(|&offset| offset < length).collect();
    distances.iter().any(|&distance| {
        let theirs = item.place.start.wrapping_add(distance) as *const u8;
        // SAFETY: copies stay mapped, and none of their threads is running.
        let [theirs, ours] =
            [theirs, item.place.start as _].map(|at| unsafe { slice::from_raw_parts(at, length) });
        // One that starts as zeroes may be an allocator's whole arena, so it is not copied.
        let Some(mut fresh) = initial.map(<[u8]>::to_vec) else {
            return theirs.chunks(4096).any(|page| *page != [0; 4096][..page.len()])
                && theirs != ours;
        };
        for &offset in &pointers {
            let pointer = fresh[offset..offset + size_of::<Word>()].as_mut_ptr().cast::<Word>();
            // SAFETY: the slice holds a word.
            unsafe { (*pointer).0 = (*pointer).0.wrapping_add(distance) };
        }
        theirs != fresh && theirs != ours
    })
}
