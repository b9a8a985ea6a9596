//! The running executable's file. The loader has accepted it, so it is trusted.

use std::ffi::{CStr, CString, c_char};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{IntoRawFd, RawFd};
use std::{io, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Shdr, Elf64_Sym};

use crate::arena::map;

pub(crate) const STT_OBJECT: u8 = 1;
pub(crate) const STT_FUNC: u8 = 2;
pub(crate) const SHT_RELA: u32 = 4;
pub(crate) const SHT_DYNSYM: u32 = 11;
pub(crate) const SHT_INIT_ARRAY: u32 = 14;
pub(crate) const SHT_RELR: u32 = 19;
const SHT_SYMTAB: u32 = 2;
const SHF_WRITE: u64 = 1;
pub(crate) const SHF_ALLOC: u64 = 2;

/// Its descriptor and its mapping are kept for good.
pub(crate) struct Executable {
    pub(crate) fd: RawFd,
    /// Where the file's bytes are mapped.
    file: usize,
    /// What the loader added to the file's addresses.
    pub(crate) bias: usize,
    pub(crate) is_position_independent: bool,
    pub(crate) segments: &'static [Elf64_Phdr],
    pub(crate) sections: &'static [Elf64_Shdr],
    /// None, if the file is stripped.
    pub(crate) symbols: &'static [Elf64_Sym],
    names: usize,
}

/// A static that can change.
pub(crate) struct Static {
    pub(crate) name: &'static CStr,
    /// Its addresses in the original.
    pub(crate) place: Range<usize>,
}

impl Executable {
    pub(crate) fn open() -> io::Result<Executable> {
        let file = File::open("/proc/self/exe")?;
        let (length, fd) = (file.metadata()?.len() as usize, file.into_raw_fd());
        // SAFETY: a new mapping replaces nothing. The file is valid ELF, and Linux refuses writes
        // to it while it runs.
        unsafe {
            let file = map(0..length, libc::PROT_READ, 0, fd, 0)?;
            let header = &*(file as *const Elf64_Ehdr);
            let at = |offset: u64| file + offset as usize;
            let segments: &[Elf64_Phdr] =
                slice::from_raw_parts(at(header.e_phoff) as _, header.e_phnum.into());
            let sections: &[Elf64_Shdr] =
                slice::from_raw_parts(at(header.e_shoff) as _, header.e_shnum.into());
            let mut executable = Executable {
                fd,
                file,
                bias: (libc::getauxval(libc::AT_ENTRY) - header.e_entry) as usize,
                is_position_independent: header.e_type == libc::ET_DYN,
                segments,
                sections,
                symbols: &[],
                names: 0,
            };
            if let Some(table) = sections.iter().find(|section| section.sh_type == SHT_SYMTAB) {
                executable.symbols = executable.entries(table);
                executable.names = at(sections[table.sh_link as usize].sh_offset);
            }
            Ok(executable)
        }
    }

    /// # Safety
    /// `section` is one of this file's, and holds `T`s.
    pub(crate) unsafe fn entries<T>(&self, section: &Elf64_Shdr) -> &'static [T] {
        // SAFETY: as the caller promises.
        unsafe { self.items(section.sh_offset as usize, section.sh_size as usize / size_of::<T>()) }
    }

    /// # Safety
    /// The file has so many `T`s at `offset`.
    pub(crate) unsafe fn items<T>(&self, offset: usize, count: usize) -> &'static [T] {
        // SAFETY: as the caller promises.
        unsafe { slice::from_raw_parts((self.file + offset) as *const T, count) }
    }

    /// What the file has for `segment`, which is one of its own.
    pub(crate) fn contents(&self, segment: &Elf64_Phdr) -> &'static [u8] {
        let start = (self.file + segment.p_offset as usize) as *const u8;
        // SAFETY: a segment's bytes lie within the file.
        unsafe { slice::from_raw_parts(start, segment.p_filesz as usize) }
    }

    /// The addresses in the original of `size` bytes at the file's `address`.
    pub(crate) fn place(&self, address: u64, size: u64) -> Range<usize> {
        self.bias + address as usize..self.bias + (address + size) as usize
    }

    pub(crate) fn segments_of(&self, kind: u32) -> impl Iterator<Item = &'static Elf64_Phdr> {
        self.segments.iter().filter(move |segment| segment.p_type == kind)
    }

    /// From the first to the last address of the segments of `kind` that have all of `flags`.
    pub(crate) fn span(&self, kind: u32, flags: u32) -> Range<usize> {
        let chosen = self.segments_of(kind).filter(|segment| segment.p_flags & flags == flags);
        let places = chosen.map(|segment| self.place(segment.p_vaddr, segment.p_memsz));
        places.reduce(|first, last| first.start..last.end).unwrap_or_default()
    }

    pub(crate) fn section_named(&self, name: &CStr) -> Option<Range<usize>> {
        // SAFETY: the header names the section that holds the C strings that name sections.
        let name_of = |section: &Elf64_Shdr| unsafe {
            let names = self.sections[usize::from((*(self.file as *const Elf64_Ehdr)).e_shstrndx)];
            CStr::from_ptr((self.file + names.sh_offset as usize + section.sh_name as usize) as _)
        };
        let section = self.sections.iter().find(|section| name_of(section) == name)?;
        Some(self.place(section.sh_addr, section.sh_size))
    }

    #[inline(always)]
    pub(crate) fn name(&self, symbol: &Elf64_Sym) -> *const c_char {
        (self.names + symbol.st_name as usize) as *const c_char
    }

    /// For each word of `section`, whether it is part of an object that has a name, or at its end.
    pub(crate) fn named_words(&self, section: &Range<usize>) -> Vec<bool> {
        let word = |address: usize| (address - section.start) / size_of::<usize>();
        let (mut named, mut index) = (vec![false; word(section.end) + 1], 0);
        while index < self.symbols.len() {
            let symbol = &self.symbols[index];
            index += 1;
            if symbol.st_info & 0xf == STT_OBJECT {
                let place = self.place(symbol.st_value, symbol.st_size);
                if section.contains(&place.start) {
                    // A symbol of a section that is not loaded, as coverage has, may seem to be here.
                    named[word(place.start)..=word(place.end.min(section.end))].fill(true);
                }
            }
        }
        named
    }

    pub(crate) fn statics(&self) -> Vec<Static> {
        let constant = self.span(libc::PT_GNU_RELRO, 0);
        let (mut found, mut index, count) = (Vec::new(), 0, self.symbols.len());
        while index < count {
            let symbol = &self.symbols[index];
            index += 1;
            if symbol.st_info & 0xf != STT_OBJECT {
                continue;
            }
            let section = self.sections.get(usize::from(symbol.st_shndx));
            let place = self.place(symbol.st_value, symbol.st_size);
            if section.is_some_and(|section| section.sh_flags & SHF_WRITE != 0)
                && !constant.contains(&place.start)
            {
                // SAFETY: a symbol's name is a C string in the file.
                found.push(Static { name: unsafe { CStr::from_ptr(self.name(symbol)) }, place });
            }
        }
        found
    }
}

/// Some of the names along the path of a Rust item, such as `foldhash::GLOBAL_SEED_STORAGE`.
///
/// Both of rustc's manglings spell each name after its length, so nothing is demangled.
pub(crate) struct Pattern(Vec<CString>);

impl Pattern {
    pub(crate) fn new(path: &str) -> Pattern {
        let spell = |name: &str| CString::new(format!("{}{name}", name.len())).unwrap_or_default();
        Pattern(path.rsplit("::").map(spell).collect())
    }

    pub(crate) fn select<'a>(&self, statics: &'a [Static]) -> Vec<&'a Static> {
        // SAFETY: both are C strings.
        let has = |item: &Static, name| unsafe { libc::strstr(item.name.as_ptr(), name) as usize };
        let (mut found, mut index, last) = (Vec::new(), 0, self.0[0].as_ptr());
        while index < statics.len() {
            let item = &statics[index];
            if has(item, last) != 0 && self.0.iter().all(|name| has(item, name.as_ptr()) != 0) {
                found.push(item);
            }
            index += 1;
        }
        found
    }
}

/// The address in the original of the static whose path has the names in `path`. It reads the
/// executable anew, so keep the answer.
pub fn find_static(path: &str) -> Option<usize> {
    let statics = Executable::open().ok()?.statics();
    Pattern::new(path).select(&statics).first().map(|found| found.place.start)
}
