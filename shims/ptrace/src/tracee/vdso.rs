//! The least ELF file in which glibc, musl, Go and rustix find functions.

use libc::{Elf64_Ehdr, Elf64_Phdr, Elf64_Sym};

use super::real::bytes_of;

/// The first names in the table of strings, which are at 1 and at 17.
const NAMES: &[u8] = b"\0linux-vdso.so.1\0LINUX_2.6\0";

/// The file's own version, and then that of its functions. Each is an `Elf64_Verdef` and its name.
const VERSIONS: [[u32; 7]; 2] = [
    [0x1_0001, 0x1_0001, 0x0dee_bfa1, 20, 28, 1, 0],
    [0x0_0001, 0x1_0002, 0x03ae_75f6, 20, 0, 17, 0],
];
const FUNCTIONS_VERSION: u16 = 2;

const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_STRSZ: u64 = 10;
const DT_SYMENT: u64 = 11;
const DT_SONAME: u64 = 14;
const DT_VERSYM: u64 = 0x6fff_fff0;
const DT_VERDEF: u64 = 0x6fff_fffc;
const DT_VERDEFNUM: u64 = 0x6fff_fffd;
const GLOBAL_FUNCTION: u8 = 0x12;

/// The start of a shared object of `length` bytes that has `functions` at these offsets.
pub(super) fn tables(length: u64, functions: &[(&str, u64)]) -> Vec<u8> {
    let undefined =
        Elf64_Sym { st_name: 0, st_info: 0, st_other: 0, st_shndx: 0, st_value: 0, st_size: 0 };
    let (mut symbols, mut names) = (vec![undefined], NAMES.to_vec());
    for &(name, st_value) in functions {
        let st_name = names.len() as u32;
        names.extend(name.bytes().chain([0]));
        let st_info = GLOBAL_FUNCTION;
        symbols.push(Elf64_Sym { st_name, st_info, st_shndx: 1, st_value, ..undefined });
    }
    // One bucket, whose chain leads from the last symbol down to the first.
    let count = symbols.len() as u32;
    let hash: Vec<u32> = [1, count, count - 1, 0].into_iter().chain(0..count - 1).collect();

    type Dynamic = [[u64; 2]; 10];
    let dynamic_at = (size_of::<Elf64_Ehdr>() + 2 * size_of::<Elf64_Phdr>()) as u64;
    let symbols_at = dynamic_at + size_of::<Dynamic>() as u64;
    let hash_at = symbols_at + size_of_val(&*symbols) as u64;
    let versions_at = hash_at + size_of_val(&*hash) as u64;
    let (version_of, version_of_at) =
        (vec![FUNCTIONS_VERSION; symbols.len()], versions_at + size_of_val(&VERSIONS) as u64);
    let dynamic: Dynamic = [
        [DT_SYMTAB, symbols_at],
        [DT_SYMENT, size_of::<Elf64_Sym>() as u64],
        [DT_HASH, hash_at],
        [DT_VERDEF, versions_at],
        [DT_VERDEFNUM, VERSIONS.len() as u64],
        [DT_VERSYM, version_of_at],
        [DT_STRTAB, version_of_at + size_of_val(&*version_of) as u64],
        [DT_STRSZ, names.len() as u64],
        [DT_SONAME, 1],
        [0, 0],
    ];
    let segments = [
        segment(libc::PT_LOAD, libc::PF_R | libc::PF_X, 0, length),
        segment(libc::PT_DYNAMIC, libc::PF_R, dynamic_at, size_of::<Dynamic>() as u64),
    ];
    // SAFETY: ELF's structures have no padding.
    unsafe {
        let tables = [bytes_of(&dynamic), bytes_of(&*symbols), bytes_of(&*hash)].concat();
        let versions = [bytes_of(&VERSIONS), bytes_of(&*version_of)].concat();
        [bytes_of(&header()), bytes_of(&segments), &tables, &versions, &names].concat()
    }
}

fn header() -> Elf64_Ehdr {
    Elf64_Ehdr {
        e_ident: *b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0",
        e_type: libc::ET_DYN,
        e_machine: libc::EM_X86_64,
        e_version: libc::EV_CURRENT,
        e_entry: 0,
        e_phoff: size_of::<Elf64_Ehdr>() as u64,
        e_shoff: 0,
        e_flags: 0,
        e_ehsize: size_of::<Elf64_Ehdr>() as u16,
        e_phentsize: size_of::<Elf64_Phdr>() as u16,
        e_phnum: 2,
        e_shentsize: 0,
        e_shnum: 0,
        e_shstrndx: 0,
    }
}

fn segment(p_type: u32, p_flags: u32, offset: u64, length: u64) -> Elf64_Phdr {
    Elf64_Phdr {
        p_type,
        p_flags,
        p_offset: offset,
        p_vaddr: offset,
        p_paddr: offset,
        p_filesz: length,
        p_memsz: length,
        p_align: 8,
    }
}
