//! Two pages that the tracer shares with all of its tracees.
//!
//! The first holds code: a vDSO in place of the kernel's, and the loop with which a tracee makes
//! calls for the tracer. The second holds their data. One copy serves, as one thread runs at a time.

use std::arch::global_asm;
use std::io::{self, Write};
use std::mem::offset_of;
use std::os::fd::RawFd;
use std::time::Duration;

use sim_os::fs::PAGE_BYTES;

use super::real::{self, address, bytes_of};
use super::{Call, filter, vdso};

/// Where every tracee has the pages.
pub(super) const BASE: u64 = 0x7ff0_0000_0000;
pub(super) const BYTES: u64 = size_of::<Pages>() as u64;

/// Where the code starts, after the vDSO's tables.
const CODE_OFFSET: usize = 1024;
const MAX_CALLS: usize = 8;

#[repr(C)]
struct Pages {
    code: [u8; PAGE_BYTES as usize],
    data: Data,
}

#[repr(C, align(4096))]
struct Data {
    monotonic_nanos: u64,
    wall_nanos: u64,
    /// What each reading adds to both clocks.
    step_nanos: u64,
    /// How many more readings the vDSO answers by itself.
    readings_left: u64,
    /// A number and six arguments each. The result takes the place of the number.
    calls: [[u64; 7]; MAX_CALLS],
    /// What those calls point to.
    scratch: [u8; 512],
}

const DATA: u64 = BASE + offset_of!(Pages, data) as u64;

/// Where a tracee finds what was given to [`Stub::lend`].
pub(super) const SCRATCH: u64 = DATA + offset_of!(Data, scratch) as u64;

global_asm!(
    ".pushsection .rodata.sim_stub, \"a\"",
    ".globl sim_stub",
    ".hidden sim_stub",
    "sim_stub:",
    // The offsets of the entry points, as in `Code`.
    ".short 2f - sim_stub, 3f - sim_stub, 4f - sim_stub, 5f - sim_stub, 6f - sim_stub",
    // Makes the r12 calls at rbx, and stops.
    "2:  mov rax, [rbx]",
    "    mov rdi, [rbx + 8]",
    "    mov rsi, [rbx + 16]",
    "    mov rdx, [rbx + 24]",
    "    mov r10, [rbx + 32]",
    "    mov r8, [rbx + 40]",
    "    mov r9, [rbx + 48]",
    "    syscall",
    "3:  mov [rbx], rax",
    "    add rbx, 56",
    "    dec r12",
    "    jnz 2b",
    "    int3",
    // clock_gettime
    "4:  mov eax, {clock_gettime}",
    "    cmp edi, 7",
    "    ja 8f",
    "    mov ecx, {wall_clocks}",
    "    mov r8d, {wall}",
    "    bt ecx, edi",
    "    jc 22f",
    "    mov ecx, {monotonic_clocks}",
    "    mov r8d, {monotonic}",
    "    bt ecx, edi",
    "    jnc 8f",
    "22: call 7f",
    "    jc 8f",
    "    mov [rsi], rax",
    "    mov [rsi + 8], rdx",
    "    xor eax, eax",
    "    ret",
    // gettimeofday
    "5:  mov eax, {gettimeofday}",
    "    test rdi, rdi",
    "    jz 8f",
    "    test rsi, rsi",
    "    jnz 8f",
    "    mov r8d, {wall}",
    "    call 7f",
    "    jc 8f",
    "    mov [rdi], rax",
    "    mov eax, edx",
    "    xor edx, edx",
    "    mov ecx, 1000",
    "    div ecx",
    "    mov [rdi + 8], rax",
    "    xor eax, eax",
    "    ret",
    // time
    "6:  mov eax, {time}",
    "    mov r8d, {wall}",
    "    call 7f",
    "    jc 8f",
    "    test rdi, rdi",
    "    jz 23f",
    "    mov [rdi], rax",
    "23: ret",
    // Reads the clock at offset r8 as seconds in rax and nanoseconds in rdx, or sets the carry.
    "7:  movabs r9, {data}",
    "    cmp qword ptr [r9 + {left}], 1",
    "    jc 23b",
    "    dec qword ptr [r9 + {left}]",
    "    mov rcx, [r9 + {step}]",
    "    add [r9 + {wall}], rcx",
    "    add [r9 + {monotonic}], rcx",
    "    mov rax, [r9 + r8]",
    "    xor edx, edx",
    "    mov ecx, 1000000000",
    "    div rcx",
    "    clc",
    "    ret",
    // Asks the tracer after all.
    "8:  syscall",
    "    ret",
    ".org sim_stub + {bytes}",
    ".popsection",
    bytes = const size_of::<Code>(),
    clock_gettime = const libc::SYS_clock_gettime,
    gettimeofday = const libc::SYS_gettimeofday,
    time = const libc::SYS_time,
    wall_clocks = const 1 << libc::CLOCK_REALTIME | 1 << libc::CLOCK_REALTIME_COARSE,
    monotonic_clocks = const 1 << libc::CLOCK_MONOTONIC
        | 1 << libc::CLOCK_MONOTONIC_RAW
        | 1 << libc::CLOCK_MONOTONIC_COARSE
        | 1 << libc::CLOCK_BOOTTIME,
    data = const DATA,
    wall = const offset_of!(Data, wall_nanos),
    monotonic = const offset_of!(Data, monotonic_nanos),
    step = const offset_of!(Data, step_nanos),
    left = const offset_of!(Data, readings_left),
);

/// The code, which begins with offsets in itself.
#[repr(C, packed)]
struct Code {
    make_calls: u16,
    after_call: u16,
    clock_gettime: u16,
    gettimeofday: u16,
    time: u16,
    instructions: [u8; 512],
}

unsafe extern "C" {
    #[link_name = "sim_stub"]
    safe static CODE: Code;
}

/// What the vDSO answers until the tracee's next stop.
#[derive(Clone, Copy)]
pub(crate) struct Clocks {
    pub(crate) monotonic: Duration,
    pub(crate) wall: Duration,
    /// How far each reading moves them.
    pub(crate) step: Duration,
    /// After this many readings the tracee makes a system call.
    pub(crate) readings: u32,
}

/// The tracer's view of the pages.
pub(crate) struct Stub {
    fd: RawFd,
    pages: *mut Pages,
    tracer: u64,
}

impl Stub {
    pub(super) fn new() -> io::Result<Self> {
        const ACCESS: u64 = (libc::PROT_READ | libc::PROT_WRITE) as u64;
        // SAFETY: the name is a C string, and the mapping is a new one, of the whole file.
        let stub = unsafe {
            let fd =
                real::call(libc::SYS_memfd_create, [address(c"sim"), libc::MFD_CLOEXEC.into()])?;
            real::call(libc::SYS_ftruncate, [fd, BYTES])?;
            let pages =
                real::call(libc::SYS_mmap, [0, BYTES, ACCESS, libc::MAP_SHARED as u64, fd])?;
            Self {
                fd: fd as RawFd,
                pages: pages as *mut Pages,
                tracer: real::call(libc::SYS_getpid, [])?,
            }
        };
        let offset = |entry: u16| CODE_OFFSET as u64 + u64::from(entry);
        let tables = vdso::tables(
            PAGE_BYTES,
            &[
                ("__vdso_clock_gettime", offset(CODE.clock_gettime)),
                ("__vdso_gettimeofday", offset(CODE.gettimeofday)),
                ("__vdso_time", offset(CODE.time)),
            ],
        );
        // SAFETY: no tracee has the pages yet, and the code is packed.
        let (page, code) = unsafe { (&mut (*stub.pages).code, bytes_of(&CODE)) };
        page[..CODE_OFFSET][..tables.len()].copy_from_slice(&tables);
        page[CODE_OFFSET..][..code.len()].copy_from_slice(code);
        Ok(stub)
    }

    pub(super) fn fd(&self) -> RawFd {
        self.fd
    }

    fn with_data<R>(&self, f: impl FnOnce(&mut Data) -> R) -> R {
        // SAFETY: every tracee is stopped while the tracer runs, and no `f` comes back here.
        f(unsafe { &mut (*self.pages).data })
    }

    pub(crate) fn set_clocks(&self, clocks: Clocks) {
        let nanos = |time: Duration| u64::try_from(time.as_nanos()).ok();
        let shown = nanos(clocks.monotonic).zip(nanos(clocks.wall));
        self.with_data(|data| {
            (data.monotonic_nanos, data.wall_nanos) = shown.unwrap_or_default();
            data.step_nanos = clocks.step.as_nanos() as u64;
            data.readings_left = if shown.is_some() { clocks.readings.into() } else { 0 };
        });
    }

    pub(crate) fn readings_left(&self) -> u32 {
        self.with_data(|data| data.readings_left as u32)
    }

    /// Writes `calls` down. Returns where a tracee starts to make them, and where they are.
    pub(super) fn post(&self, calls: &[Call]) -> (u64, u64) {
        self.with_data(|data| {
            for (slot, call) in data.calls[..calls.len()].iter_mut().zip(calls) {
                slot[0] = call.number as u64;
                slot[1..].copy_from_slice(&call.arguments);
            }
        });
        (entry(CODE.make_calls), DATA + offset_of!(Data, calls) as u64)
    }

    /// What the posted call at `index` returned.
    pub(super) fn result(&self, index: usize) -> i64 {
        self.with_data(|data| data.calls[index][0] as i64)
    }

    /// Puts `bytes` at [`SCRATCH`].
    pub(super) fn lend(&self, bytes: &[u8]) {
        self.with_data(|data| data.scratch[..bytes.len()].copy_from_slice(bytes));
    }

    /// Puts the filter at [`SCRATCH`], after a `sock_fprog` for it and then `extra`.
    pub(super) fn lend_filter(&self, extra: [u64; 4]) {
        let program = filter::program(entry(CODE.after_call));
        let header = [program.len() as u64, SCRATCH + 48];
        // SAFETY: none of them has padding.
        self.lend(&unsafe { [bytes_of(&header), bytes_of(&extra), bytes_of(&*program)] }.concat());
    }

    /// The C string by which another process reaches the tracer's descriptor `fd`. It is not on
    /// the heap, which its length would disturb.
    pub(super) fn path_of(&self, fd: RawFd) -> [u8; 40] {
        let mut path = [0; 40];
        write!(&mut path[..], "/proc/{}/fd/{fd}", self.tracer).expect("both numbers are short");
        path
    }
}

fn entry(offset: u16) -> u64 {
    BASE + CODE_OFFSET as u64 + u64::from(offset)
}

impl Drop for Stub {
    fn drop(&mut self) {
        // SAFETY: both are this value's own.
        unsafe {
            let _ = real::call(libc::SYS_munmap, [address(self.pages), BYTES]);
            let _ = real::call(libc::SYS_close, [self.fd as u64]);
        }
    }
}
