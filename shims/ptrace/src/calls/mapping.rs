//! Mappings. The real kernel makes them, of the real files behind simulated ones.

use std::ops::Range;

use libc::c_int;
use sim_os::fd::{self, Errno, Result};
use sim_os::fs::{Mapping, PAGE_BYTES};
use sim_os::memory::Memory;

use crate::traced::Traced;
use crate::tracee::Call;

pub(super) fn mmap(caller: &Traced, call: Call) -> Result<u64> {
    let [_, length, protection, flags, fd, offset] = call.arguments;
    let (protection, flags) = (protection as c_int, flags as c_int);
    if flags & libc::MAP_HUGETLB != 0 {
        return Err(Errno(libc::ENOMEM));
    }
    let mapping = match flags & (libc::MAP_ANONYMOUS | libc::MAP_SHARED) {
        libc::MAP_ANONYMOUS => {
            let address = caller.make(call)?;
            forget(caller, address, length);
            return Ok(address);
        }
        0 | libc::MAP_SHARED => {
            Mapping::new(&*fd::get(fd as c_int)?, offset, length as usize, protection, flags)?
        }
        _ => Mapping::anonymous(length as usize)?,
    };
    map(caller, call.arguments, mapping)
}

/// Makes `mmap` with these `arguments`, but of `mapping`.
pub(super) fn map(caller: &Traced, mut arguments: [u64; 6], mapping: Mapping) -> Result<u64> {
    if arguments[3] & libc::MAP_ANONYMOUS as u64 != 0 {
        (arguments[3], arguments[5]) = (arguments[3] ^ libc::MAP_ANONYMOUS as u64, 0);
    }
    let mapped = caller.tracee.map(arguments, mapping.real_fd(), mapping.may_write());
    let address = caller.answer_of(mapped)?;
    forget(caller, address, arguments[1]);
    caller.program.space().files.insert(address as usize, mapping);
    Ok(address)
}

/// Has its mappings of real files show the host's versions, if there are any by now.
pub(crate) fn follow_files(traced: &Traced) {
    for (arguments, mapping) in traced.program.space().files.replacements() {
        let _ = traced.must(map(traced, arguments, mapping).map_err(Into::into));
    }
}

pub(super) fn munmap(caller: &Traced, address: u64, length: u64) -> Result<u64> {
    caller.make(Call::new(libc::SYS_munmap, [address, length]))?;
    forget(caller, address, length);
    Ok(0)
}

pub(super) fn mremap(caller: &Traced, call: Call) -> Result<u64> {
    let [old, old_length, length, ..] = call.arguments;
    let new = caller.make(call)?;
    caller.program.space().files.remap(pages(old, old_length), pages(new, length));
    Ok(new)
}

pub(super) fn mprotect(caller: &Traced, call: Call) -> Result<u64> {
    let [address, length, protection, ..] = call.arguments;
    caller.make(call)?;
    caller.program.space().files.protect(pages(address, length), protection as c_int);
    Ok(0)
}

pub(super) fn msync(caller: &Traced, address: u64, length: u64, flags: c_int) -> Result<u64> {
    // This syncs nothing, and checks that the pages are mapped.
    caller.make(Call::new(libc::SYS_msync, [address, length, libc::MS_ASYNC as u64]))?;
    let excerpt = caller.program.space().files.excerpt(pages(address, length));
    excerpt.sync(flags).map(|()| 0)
}

pub(super) fn madvise(caller: &Traced, mut call: Call) -> Result<u64> {
    match call.arguments[2] as c_int {
        // Linux may take the pages at any moment, and this is one.
        libc::MADV_FREE => call.arguments[2] = libc::MADV_DONTNEED as u64,
        libc::MADV_DONTFORK | libc::MADV_DOFORK | libc::MADV_WIPEONFORK | libc::MADV_KEEPONFORK => {
        }
        libc::MADV_REMOVE => return Err(Errno(libc::EOPNOTSUPP)),
        libc::MADV_NORMAL..=libc::MADV_WILLNEED
        | libc::MADV_MERGEABLE..=libc::MADV_POPULATE_WRITE => {
            return Ok(0);
        }
        _ => return Err(Errno::INVAL),
    }
    caller.make(call)
}

/// Every page that is mapped is in memory.
pub(super) fn mincore(caller: &Traced, call: Call) -> Result<u64> {
    let [_, length, vector, ..] = call.arguments;
    caller.make(call)?;
    caller.write(vector as usize, &vec![1; length.div_ceil(PAGE_BYTES) as usize]).map(|()| 0)
}

/// Whatever was mapped there is no longer.
fn forget(caller: &Traced, address: u64, length: u64) {
    let (space, pages) = (caller.program.space(), pages(address, length));
    space.files.remove(pages.clone());
    space.segments.borrow_mut().retain(|&start, _| !pages.contains(&(start as usize)));
}

fn pages(address: u64, length: u64) -> Range<usize> {
    address as usize..(address + length.next_multiple_of(PAGE_BYTES)) as usize
}
