//! The machine code that leads from one image to another, and the thread's own image.

use std::arch::asm;
use std::cell::Cell;
use std::ffi::c_void;
use std::ops::Range;

thread_local! {
    /// How far the calling thread's image lies from the original. Thunks read it.
    pub(crate) static DISTANCE: Cell<usize> = const { Cell::new(0) };
}

/// Goes on at a function's place in the calling thread's image.
#[derive(Clone, Copy)]
#[repr(C, packed)]
pub(crate) struct Thunk {
    before: [u8; BEFORE],
    /// The function's address in the original.
    pub(crate) target: usize,
    after: [u8; AFTER],
}

cfg_select! {
    target_arch = "x86_64" => {
        const BEFORE: usize = 2;
        const AFTER: usize = 14;

        /// No calling convention passes anything in `r11`, or keeps it.
        fn thunk(offset: usize) -> Thunk {
            let [a, b, c, d, ..] = offset.to_le_bytes();
            Thunk {
                // mov r11, target
                before: [0x49, 0xbb],
                target: 0,
                // add r11, fs:[offset]; jmp r11; int3; int3
                after: [0x64, 0x4c, 0x03, 0x1c, 0x25, a, b, c, d, 0x41, 0xff, 0xe3, 0xcc, 0xcc],
            }
        }

        /// jmp [rip]
        const JUMP: &[u8] = &[0xff, 0x25, 0, 0, 0, 0];
        /// What the linker leaves between functions.
        pub(crate) const PADDING: u8 = 0xcc;

        fn thread_pointer() -> usize {
            let pointer;
            // SAFETY: by the ABI, the first word of the thread's block points to the block.
            unsafe { asm!("mov {}, fs:0", out(reg) pointer, options(nostack, readonly)) };
            pointer
        }

        /// Makes code that was written as data ready to run.
        pub(crate) fn publish(_code: Range<usize>) {}
    }
    _ => {
        const BEFORE: usize = 32;
        const AFTER: usize = 8;

        /// `x16` and `x17` are set aside for such veneers.
        fn thunk(offset: usize) -> Thunk {
            let code: [u32; 8] = [
                0xd53b_d051, // mrs x17, tpidr_el0
                0x5800_0130, // ldr x16, offset
                0xf870_6a31, // ldr x17, [x17, x16]
                0x5800_00b0, // ldr x16, target
                0x8b11_0210, // add x16, x16, x17
                0xd61f_0200, // br x16
                0,
                0,
            ];
            let before = std::array::from_fn(|at| code[at / 4].to_le_bytes()[at % 4]);
            Thunk { before, target: 0, after: offset.to_le_bytes() }
        }

        /// ldr x16, 8; br x16
        const JUMP: &[u8] = &[0x50, 0x00, 0x00, 0x58, 0x00, 0x02, 0x1f, 0xd6];
        /// What the linker leaves between functions.
        pub(crate) const PADDING: u8 = 0xd4;

        fn thread_pointer() -> usize {
            let pointer;
            // SAFETY: it only reads a register.
            unsafe { asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem)) };
            pointer
        }

        /// Makes code that was written as data ready to run.
        pub(crate) fn publish(code: Range<usize>) {
            unsafe extern "C" {
                fn __clear_cache(start: *mut c_void, end: *mut c_void);
            }
            // SAFETY: it only flushes caches.
            unsafe { __clear_cache(code.start as _, code.end as _) };
        }
    }
}

/// How many bytes [`redirect`] writes.
pub(crate) const REDIRECT_BYTES: usize = JUMP.len() + size_of::<usize>();

impl Thunk {
    /// One that lacks only its target.
    pub(crate) fn blank() -> Thunk {
        thunk(DISTANCE.with(|distance| distance.as_ptr().addr()).wrapping_sub(thread_pointer()))
    }

    /// One for `place` that goes to `detour`, which is near, with its destination in `r11`.
    #[cfg(target_arch = "x86_64")]
    pub(crate) fn by_way_of(detour: usize, place: usize, target: usize) -> Thunk {
        let mut thunk = Thunk { target, ..Thunk::blank() };
        let [a, b, c, d, ..] = detour.wrapping_sub(place + size_of::<Thunk>()).to_le_bytes();
        thunk.after[AFTER - 5..].copy_from_slice(&[0xe9, a, b, c, d]);
        thunk
    }
}

/// Makes the function at `function` jump to `target`.
///
/// # Safety
/// [`REDIRECT_BYTES`] at `function` are writable, are no other function's, and are not running.
pub(crate) unsafe fn redirect(function: usize, target: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        (function as *mut c_void).copy_from_nonoverlapping(JUMP.as_ptr().cast(), JUMP.len());
        ((function + JUMP.len()) as *mut usize).write_unaligned(target);
    }
    publish(function..function + REDIRECT_BYTES);
}

/// The word at `address`. Assembly may read padding, which Rust may not.
///
/// # Safety
/// The word is mapped.
#[inline(always)]
pub(crate) unsafe fn read_frozen(address: usize) -> usize {
    let word;
    // SAFETY: as the caller promises.
    unsafe {
        cfg_select! {
            target_arch = "x86_64" => asm!("mov {}, [{}]", out(reg) word, in(reg) address, options(nostack)),
            _ => asm!("ldr {}, [{}]", out(reg) word, in(reg) address, options(nostack)),
        }
    }
    word
}
