//! The executable's functions, sorted by how copies treat them.

use std::ffi::CStr;
use std::io;
use std::ops::Range;

use libc::{PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_LOAD};

use crate::arena::protect;
use crate::elf::{self, Executable};
use crate::weak::weak;
use crate::{common, jump};

// Rust calls only jemalloc's sized function, so without this the linker drops the plain one.
weak!(sim_jemalloc_free = "_rjem_free": unsafe extern "C" fn(*mut u8));

/// What the symbols say of the functions.
pub(crate) struct Functions {
    pub(crate) code: Range<usize>,
    /// A bit for each byte of `code`, set where a function of Rust or C++ starts.
    rust: Vec<u8>,
    /// The others, with their names.
    pub(crate) foreign: Vec<(usize, &'static [u8])>,
    /// Those that always run in the original.
    pub(crate) redirected: Vec<usize>,
}

impl Functions {
    pub(crate) fn of(executable: &Executable) -> Functions {
        let code = executable.span(PT_LOAD, PF_X);
        let rust = vec![0; code.len().div_ceil(8)];
        let mut functions = Functions { code, rust, foreign: Vec::new(), redirected: Vec::new() };
        let (symbols, bits, mut index) = (executable.symbols, &mut functions.rust[..], 0);
        while index < symbols.len() {
            let symbol = &symbols[index];
            index += 1;
            if symbol.st_info & 0xf != elf::STT_FUNC || symbol.st_shndx == 0 {
                continue;
            }
            let (start, name) =
                (executable.bias + symbol.st_value as usize, executable.name(symbol));
            // SAFETY: the name is a C string, so a byte follows any that is not NUL.
            let is_redirected = unsafe {
                let mangling =
                    if *name as u8 == b'_' { *((name as usize + 1) as *const u8) } else { 0 };
                if mangling == b'Z' || mangling == b'R' {
                    let offset = start - functions.code.start;
                    bits[offset / 8] |= 1 << (offset % 8);
                    mangling == b'R' && common::is_runtime_hook(name)
                } else {
                    let name = CStr::from_ptr(name).to_bytes();
                    functions.foreign.push((start, name));
                    common::is_allocator(name)
                }
            };
            if is_redirected && has_room(start, symbol.st_size as usize) {
                functions.redirected.push(start);
            }
        }
        functions
    }

    /// # Safety
    /// No other thread runs.
    pub(crate) unsafe fn ignore_sizes_when_freeing(&self) -> io::Result<()> {
        std::hint::black_box(sim_jemalloc_free);
        let find = |wanted| self.foreign.iter().find(|(_, name)| *name == wanted).map(|f| f.0);
        for (sized, plain) in common::SIZED_FREES {
            let (Some(sized), Some(plain)) = (find(sized), find(plain)) else { continue };
            // SAFETY: the function is far longer than a jump, and its twin takes its first argument.
            unsafe { overwrite(sized, plain)? };
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn is_rust(&self, address: usize) -> bool {
        let offset = address.wrapping_sub(self.code.start);
        offset < self.code.end - self.code.start && self.rust[offset / 8] >> (offset % 8) & 1 != 0
    }
}

/// A function without room for a jump is little more than one itself, to another that has it.
fn has_room(function: usize, size: usize) -> bool {
    // SAFETY: the code of the executable does not end with one of these functions.
    let is_padding = |offset| unsafe { *((function + offset) as *const u8) } == jump::PADDING;
    (size..jump::REDIRECT_BYTES).all(is_padding)
}

/// # Safety
/// As for [`jump::redirect`], but that `function` need not be writable.
unsafe fn overwrite(function: usize, target: usize) -> io::Result<()> {
    let entry = function..function + jump::REDIRECT_BYTES;
    // SAFETY: as the caller promises.
    unsafe {
        protect(entry.clone(), PROT_READ | PROT_WRITE | PROT_EXEC)?;
        jump::redirect(function, target);
        protect(entry, PROT_READ | PROT_EXEC)
    }
}

/// Has the original's function of Rust's runtime whose name ends in `suffix` jump to `target`.
/// Returns whether there is one.
///
/// # Safety
/// `target` can take its place, and it is not running.
pub unsafe fn replace_function(suffix: &str, target: *const ()) -> bool {
    let Ok(executable) = Executable::open() else { return false };
    let found = executable.symbols.iter().find(|symbol| {
        let name = executable.name(symbol);
        // SAFETY: a symbol's name is a C string in the file.
        let has_name = || unsafe { CStr::from_ptr(name) }.to_bytes().ends_with(suffix.as_bytes());
        symbol.st_info & 0xf == elf::STT_FUNC
            && symbol.st_size as usize >= jump::REDIRECT_BYTES
            && has_name()
    });
    let start = found.map(|symbol| executable.bias + symbol.st_value as usize);
    // SAFETY: as the caller promises.
    start.is_some_and(|start| unsafe { overwrite(start, target.addr()) }.is_ok())
}
