//! Making C++'s `std::random_device` ask the kernel. libstdc++ prefers `rdseed`, which cannot be trapped.

use std::io;
use std::os::fd::RawFd;

use memmap2::Mmap;
use object::read::elf::{ElfFile64, Sym};
use object::{LittleEndian, Object, ObjectSegment};

use super::Tracee;

/// `std::random_device::_M_getval()`, which gives four bytes.
const NAME: &[u8] = b"_ZNSt13random_device9_M_getvalEv\0";

#[rustfmt::skip]
const REPLACEMENT: [u8; 24] = [
    0x50,                         // push rax
    0x48, 0x89, 0xe7,             // mov rdi, rsp
    0xbe, 4, 0, 0, 0,             // mov esi, 4
    0xba, 0, 0, 0, 0,             // mov edx, 0
    0xb8, 0x3e, 1, 0, 0,          // mov eax, SYS_getrandom
    0x0f, 0x05,                   // syscall
    0x58,                         // pop rax
    0xc3, 0xcc,                   // ret
];

/// Where the function is in a file.
struct Place {
    offset: u64,
    from_entry: u64,
}

impl Tracee {
    /// It has started the executable that the tracer has as `fd`, whose entry point is at `entry`.
    pub(super) fn tame_executable(&self, fd: RawFd, entry: u64) -> io::Result<()> {
        find(fd).map_or(Ok(()), |place| self.replace(entry.wrapping_add(place.from_entry)))
    }

    /// It has mapped `length` bytes of code at `address`, privately, from `offset` in that file.
    pub(super) fn tame_code(
        &self,
        fd: RawFd,
        [address, length, offset]: [u64; 3],
    ) -> io::Result<()> {
        let inside = find(fd).and_then(|place| place.offset.checked_sub(offset));
        let inside = inside.filter(|start| start + REPLACEMENT.len() as u64 <= length);
        inside.map_or(Ok(()), |start| self.replace(address + start))
    }

    fn replace(&self, function: u64) -> io::Result<()> {
        (function..).step_by(8).zip(REPLACEMENT.as_chunks().0).try_for_each(|(at, &word)| {
            self.ptrace(libc::PTRACE_POKETEXT, at, u64::from_le_bytes(word))
        })
    }
}

fn find(fd: RawFd) -> Option<Place> {
    // SAFETY: a program's code is not changed while it starts.
    sim_kernel::outside(|| find_in(&unsafe { Mmap::map(fd) }.ok()?))
}

fn find_in(bytes: &[u8]) -> Option<Place> {
    let (file, endian) = (ElfFile64::<LittleEndian>::parse(bytes).ok()?, LittleEndian);
    let tables = [file.elf_dynamic_symbol_table(), file.elf_symbol_table()];
    let symbol = tables.into_iter().find_map(|table| {
        // Most files lack the name, and that is found out much faster than by reading each symbol's.
        let names = file.elf_section_table().section(table.string_section()).ok()?;
        let names = object::read::elf::SectionHeader::data(names, endian, bytes).ok()?;
        // SAFETY: each pointer comes with its length.
        let found = unsafe {
            libc::memmem(names.as_ptr().cast(), names.len(), NAME.as_ptr().cast(), NAME.len())
        };
        let name = found.addr().checked_sub(names.as_ptr().addr())?;
        table.iter().find(|symbol| symbol.st_name(endian) as usize == name)
    })?;
    let address =
        (symbol.st_size(endian) >= REPLACEMENT.len() as u64).then(|| symbol.st_value(endian))?;
    let offset = file.segments().find_map(|segment| {
        let (start, length) = segment.file_range();
        start.checked_add(address.checked_sub(segment.address()).filter(|&inside| inside < length)?)
    })?;
    Some(Place { offset, from_entry: address.wrapping_sub(file.entry()) })
}
