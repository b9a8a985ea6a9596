//! Mapping a copy's segments. Each `distance` is that of a slot in the arena.

use std::ffi::c_void;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;

use libc::{Elf64_Phdr, MAP_FIXED, PF_W, PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_LOAD};

use crate::arena::{map, pages, protect};
use crate::template::{Template, Word};
use crate::{instrumented, jump};

/// The segments that are the same in every copy, with their pages in the one at `distance`.
fn constant_segments(
    template: &Template,
    distance: usize,
) -> impl Iterator<Item = (&Elf64_Phdr, Range<usize>)> {
    let constant = template.executable.segments_of(PT_LOAD).filter(|s| s.p_flags & PF_W == 0);
    constant.map(move |segment| {
        let place = template.executable.place(segment.p_vaddr, segment.p_memsz);
        (segment, pages(place.start.wrapping_add(distance)..place.end.wrapping_add(distance)))
    })
}

/// Maps the code and constants.
///
/// # Safety
/// Nothing else lies in their place.
pub(crate) unsafe fn code(template: &Template, distance: usize) -> io::Result<()> {
    for (segment, place) in constant_segments(template, distance) {
        let offset = pages(segment.p_offset as usize..0).start;
        let is_code = segment.p_flags & PF_X != 0;
        let access = if is_code { PROT_READ | PROT_WRITE } else { PROT_READ };
        let muted = instrumented::muted_code().filter(|_| is_code);
        let file = muted.map_or(template.executable.fd, AsRawFd::as_raw_fd);
        // SAFETY: the place is free, and each redirected function has room for the jump.
        unsafe {
            map(place.clone(), access, MAP_FIXED, file, offset)?;
            if is_code {
                let own = template.redirected.iter().map(|&f| (f.wrapping_add(distance), f));
                for (function, original) in own.filter(|(f, _)| place.contains(f)) {
                    jump::redirect(function, original);
                }
                protect(place, PROT_READ | PROT_EXEC)?;
            }
        }
    }
    Ok(())
}

/// Moves the code and constants of the copy at `from`, and maps them there anew. Most of a boot is
/// page faults in code, and moved pages need none.
///
/// # Safety
/// The slot at `to` is free, and no other thread runs. The caller runs in another image.
pub(crate) unsafe fn take_code(template: &Template, from: usize, to: usize) -> io::Result<()> {
    let (old, new) = (constant_segments(template, from), constant_segments(template, to));
    for ((_, old), (_, new)) in old.zip(new) {
        let (flags, size) = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED, old.len());
        // SAFETY: the old place has the same again before anything uses it.
        let moved = unsafe { libc::mremap(old.start as _, size, size, flags, new.start) };
        if moved == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
    }
    // SAFETY: the place has just been left.
    unsafe { code(template, from) }
}

/// Maps fresh statics, and the tables of pointers.
///
/// # Safety
/// The slot has no data yet.
pub(crate) unsafe fn data(template: &Template, distance: usize) -> io::Result<()> {
    let start = template.data.start.wrapping_add(distance);
    let (access, file) = (PROT_READ | PROT_WRITE, template.initial_file.as_raw_fd());
    // SAFETY: all that is written lies in the new mappings.
    unsafe {
        map(start..start + template.data.len(), access, MAP_FIXED | libc::MAP_ANONYMOUS, -1, 0)?;
        map(start..start + template.initial.len(), access, MAP_FIXED, file, 0)?;
        // Only a saving: one call costs less than a fault for each page.
        for run in &template.with_pointers {
            libc::madvise((start + run.start) as *mut c_void, run.len(), libc::MADV_POPULATE_WRITE);
        }
        let offsets = template.pointers.as_ptr_range();
        let (mut offset, end) = (offsets.start as usize, offsets.end as usize);
        while offset < end {
            let pointer = (start + *(offset as *const u32) as usize) as *mut Word;
            (*pointer).0 = (*pointer).0.wrapping_add(distance);
            offset += size_of::<u32>();
        }
        #[cfg(target_arch = "x86_64")]
        crate::detours::install(distance);
        template.arena.introduce(distance);
        template.bias_panic_count(distance);
    }
    Ok(())
}
