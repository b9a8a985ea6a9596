//! The seccomp filter, which stops a tracee at every call that could reach beyond its own memory.
//!
//! Without a tracer such a call fails with `ENOSYS`, so the seal does not depend on ours.

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use libc::{SECCOMP_RET_ALLOW, SECCOMP_RET_TRACE, sock_filter};

const ARCH_X86_64: u32 = 0xC000_003E;

/// What becomes of a call made by the rules of another architecture, whose numbers differ.
const FOREIGN: u32 = libc::SECCOMP_RET_KILL_PROCESS;

// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const IP_LOW: u32 = 8;
const IP_HIGH: u32 = 12;
const THIRD_ARGUMENT: u32 = 32;
const FOURTH_ARGUMENT: u32 = 40;

/// The filter. It lets through whatever call returns to `gate`, where the tracer makes its own.
pub(super) fn program(gate: u64) -> Vec<sock_filter> {
    const PLACEMENT: i32 =
        libc::MAP_TYPE | libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_HUGETLB;
    const OWN_MEMORY: i32 = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let allow_if = |value: u32| [unless_equal(value, 1), verdict(SECCOMP_RET_ALLOW)];
    let trace = verdict(SECCOMP_RET_TRACE);

    let mut program = vec![load(ARCH), jump(ARCH_X86_64, 1, 0), verdict(FOREIGN)];
    program.extend([load(IP_HIGH), unless_equal((gate >> 32) as u32, 3), load(IP_LOW)]);
    program.extend(allow_if(gate as u32));
    program.push(load(NUMBER));
    program.extend(allow_if(libc::SYS_brk as u32));
    program.extend([unless_equal(libc::SYS_mprotect as u32, 5), load(THIRD_ARGUMENT)]);
    program.push(statement(BPF_ALU | BPF_AND | BPF_K, libc::PROT_WRITE as u32));
    program.extend(allow_if(0));
    program.push(trace);
    program.extend([unless_equal(libc::SYS_madvise as u32, 4), load(THIRD_ARGUMENT)]);
    program.extend(allow_if(libc::MADV_DONTNEED as u32));
    program.extend([trace, unless_equal(libc::SYS_mmap as u32, 4), load(FOURTH_ARGUMENT)]);
    program.push(statement(BPF_ALU | BPF_AND | BPF_K, PLACEMENT as u32));
    program.extend(allow_if(OWN_MEMORY as u32));
    program.push(trace);
    program
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn verdict(action: u32) -> sock_filter {
    statement(BPF_RET | BPF_K, action)
}

fn jump(value: u32, if_equal: u8, otherwise: u8) -> sock_filter {
    sock_filter { jt: if_equal, jf: otherwise, ..statement(BPF_JMP | BPF_JEQ | BPF_K, value) }
}

/// Skips `count` statements unless the accumulator is `value`.
fn unless_equal(value: u32, count: u8) -> sock_filter {
    jump(value, 0, count)
}
