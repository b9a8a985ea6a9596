//! Hearing of writes to shared memory in an executable that is not instrumented.
//!
//! A call from one unit of code to another goes through the global offset table. So the functions
//! that come just before such a write can be given a detour, and no code has to change.

use std::arch::naked_asm;
use std::ffi::CStr;
use std::io;
use std::ops::Range;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Release};

use libc::{MAP_ANONYMOUS, PROT_EXEC, PROT_READ, PROT_WRITE};

use crate::Single;
use crate::arena::{map, protect};
use crate::elf::{self, Executable};
use crate::jump::{self, Thunk};

/// Parts of their names, in either mangling. Optimisation inlines the first, by which every lock
/// and nearly every channel begins.
const WATCHED: [&CStr; 4] = [
    c"4sync6atomic23atomic_compare_exchange",
    c"4sync6atomic28atomic_compare_exchange_weak",
    c"5tokio4sync",
    c"22transition_to_complete",
];

/// Takes the first argument of the call that is about to be made.
pub type Listener = extern "C" fn(usize);

struct Detours {
    listener: Listener,
    /// Each entry of the original's table, and what takes its place.
    entries: Vec<(usize, usize)>,
}

static DETOURS: Single<OnceLock<Detours>> = Single::new(OnceLock::new());

/// From now on `listener` is called first, in the original and in later copies, on every thread.
/// Only the first call counts.
pub fn watch_calls(listener: Listener) {
    const FAILED: &str = "the executable's calls cannot be watched";
    static INSTALLED: Single<OnceLock<()>> = Single::new(OnceLock::new());
    INSTALLED.get_or_init(|| {
        let executable = Executable::open().expect(FAILED);
        let table = executable.section_named(c".got").unwrap_or_default();
        let entries = make(&executable, table.clone()).expect(FAILED);
        DETOURS.get_or_init(|| Detours { listener, entries });
        // SAFETY: more access harms nobody, and the table is writable then.
        unsafe {
            protect(table, PROT_READ | PROT_WRITE).expect(FAILED);
            install(0);
        }
    });
}

/// # Safety
/// An image lies at `distance`, and its table is writable.
pub(crate) unsafe fn install(distance: usize) {
    for &(entry, detour) in DETOURS.get().iter().flat_map(|detours| &detours.entries) {
        // SAFETY: as the caller promises. A thread that calls meanwhile may go either way.
        unsafe { AtomicUsize::from_ptr(entry.wrapping_add(distance) as _) }.store(detour, Release);
    }
}

fn make(executable: &Executable, table: Range<usize>) -> io::Result<Vec<(usize, usize)>> {
    let functions = watched_functions(executable);
    // SAFETY: the table is mapped, and holds words.
    let target = |entry: usize| unsafe { *(entry as *const usize) };
    let table = table.step_by(size_of::<usize>());
    let entries: Vec<_> =
        table.filter(|&entry| functions.binary_search(&Function(target(entry))).is_ok()).collect();

    // The first place leads on to `detour`, which may be too far away for the others.
    let bytes = (entries.len() + 1) * size_of::<Thunk>();
    // SAFETY: all that is written lies in a new mapping, which nobody runs before it is returned.
    unsafe {
        let start = map(0..bytes, PROT_READ | PROT_WRITE, MAP_ANONYMOUS, -1, 0)?;
        jump::redirect(start, detour as *const () as usize);
        let place_thunk = |(index, entry)| {
            let place = start + (index + 1) * size_of::<Thunk>();
            *(place as *mut Thunk) = Thunk::by_way_of(start, place, target(entry));
            (entry, place)
        };
        let entries = entries.into_iter().enumerate().map(place_thunk).collect();
        protect(start..start + bytes, PROT_READ | PROT_EXEC)?;
        Ok(entries)
    }
}

/// Its address. Were plain numbers sorted here, users would get this crate's sort, which is not counted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Function(usize);

/// In order.
fn watched_functions(executable: &Executable) -> Vec<Function> {
    let (symbols, [a, b, c, d]) = (executable.symbols, WATCHED.map(CStr::as_ptr));
    let (mut found, mut index) = (Vec::new(), 0);
    while index < symbols.len() {
        let symbol = &symbols[index];
        index += 1;
        // SAFETY: both are C strings.
        let has = |part| unsafe { libc::strstr(executable.name(symbol), part) } as usize != 0;
        if symbol.st_info & 0xf == elf::STT_FUNC && (has(a) || has(b) || has(c) || has(d)) {
            found.push(Function(executable.bias + symbol.st_value as usize));
        }
    }
    found.sort_unstable();
    found
}

extern "C" fn tell(argument: usize) {
    if let Some(detours) = DETOURS.get() {
        (detours.listener)(argument);
    }
}

/// Calls [`tell`], and goes on at `r11` with the arguments as they were.
#[unsafe(naked)]
extern "C" fn detour() {
    naked_asm!(
        ".cfi_startproc",
        ".irp register, r11, rdi, rsi, rdx, rcx, r8, r9",
        "push \\register",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "sub rsp, 128",
        ".cfi_adjust_cfa_offset 128",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps [rsp + 16 * \\n], xmm\\n",
        ".endr",
        "call {tell}",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7",
        "movaps xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "add rsp, 128",
        ".cfi_adjust_cfa_offset -128",
        ".irp register, r9, r8, rcx, rdx, rsi, rdi, r11",
        "pop \\register",
        ".cfi_adjust_cfa_offset -8",
        ".endr",
        "jmp r11",
        ".cfi_endproc",
        tell = sym tell,
    )
}
