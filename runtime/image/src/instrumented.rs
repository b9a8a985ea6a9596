//! What `cargo sim` has done to the executable's code, if it has instrumented that.
//!
//! Basic blocks then add their weight to a count, most of them by a call. The file ends with a table
//! of where those calls return to. See `instrument/patch.rs` in `cargo-sim`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use libc::{PF_X, PROT_EXEC, PROT_READ, PROT_WRITE, PT_LOAD};

use crate::Single;
use crate::arena::{memory_file, protect};
use crate::elf::Executable;

/// The opcodes of `call` and of `test eax`, which have the same length.
const CALL: u8 = 0xe8;
const MUTED: u8 = 0xa9;
const CALL_BYTES: usize = 5;

#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    /// The table's offset in the file, or 0.
    table: usize,
    /// How many calls are in the workspace's own code. They come first, in order.
    own: usize,
    others: usize,
    is_optimised: usize,
}

#[unsafe(export_name = "sim_instrumentation")]
static HEADER: Header = Header { table: 0, own: 0, others: 0, is_optimised: 0 };

/// A file like the executable, but with only its code, and with the calls muted.
static MUTED_CODE: Single<OnceLock<File>> = Single::new(OnceLock::new());

fn header() -> Header {
    // SAFETY: it is a constant, which the compiler must not take to be zeroes.
    unsafe { (&raw const HEADER).read_volatile() }
}

/// Whether `cargo sim` has instrumented this executable.
pub fn is_instrumented() -> bool {
    header().table != 0
}

/// Whether it is instrumented, and its own crate was optimised.
pub fn is_optimised() -> bool {
    header().is_optimised != 0
}

/// How many basic blocks the workspace's own crates have in it. None, if it is not instrumented.
pub fn own_blocks() -> usize {
    header().own
}

/// The calls that count an instrumented executable's work.
pub struct Calls {
    executable: Executable,
    /// From the start of the executable.
    returns: &'static [u32],
}

impl Calls {
    /// Those of the running executable.
    pub fn get() -> &'static Calls {
        static CALLS: Single<OnceLock<Calls>> = Single::new(OnceLock::new());
        CALLS.get_or_init(|| {
            let executable = Executable::open().expect("the running executable can be read");
            let Header { table, own, others, .. } = header();
            // SAFETY: the header was written together with the table.
            Calls { returns: unsafe { executable.items(table, own + others) }, executable }
        })
    }

    /// Where each of the workspace's own blocks returns to, from the start of the executable.
    pub fn own(&self) -> &[u32] {
        &self.returns[..own_blocks()]
    }

    /// Makes the original's calls do nothing, so that its code runs at its natural speed, or undoes that.
    pub fn set_muted(&self, is_muted: bool) -> io::Result<()> {
        let (start, code) =
            (self.executable.span(PT_LOAD, 0).start, self.executable.span(PT_LOAD, PF_X));
        // SAFETY: each write swaps one instruction for another, and either may run at any time.
        unsafe {
            protect(code.clone(), PROT_READ | PROT_WRITE | PROT_EXEC)?;
            for &end in self.returns {
                let opcode = (start + end as usize - CALL_BYTES) as *mut u8;
                opcode.write_volatile(if is_muted { MUTED } else { CALL });
            }
            protect(code, PROT_READ | PROT_EXEC)
        }
    }

    /// Has every later copy start with its calls muted.
    pub fn mute_copies(&self) -> io::Result<()> {
        let (file, executable) = (memory_file()?, &self.executable);
        let start = executable.span(PT_LOAD, 0).start;
        for segment in executable.segments_of(PT_LOAD).filter(|it| it.p_flags & PF_X != 0) {
            let mut code = executable.contents(segment).to_vec();
            let first = executable.place(segment.p_vaddr, 0).start - start;
            for &end in self.returns {
                let opcode = code.get_mut((end as usize - CALL_BYTES).wrapping_sub(first));
                opcode.into_iter().for_each(|opcode| *opcode = MUTED);
            }
            file.write_all_at(&code, segment.p_offset)?;
        }
        MUTED_CODE.get_or_init(|| file);
        Ok(())
    }
}

pub(crate) fn muted_code() -> Option<&'static File> {
    MUTED_CODE.get()
}
