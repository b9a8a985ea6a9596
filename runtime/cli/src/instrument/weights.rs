//! What code weighs, in tenths of a plain instruction. The figures are fitted to the workloads of
//! `tests/bench/compute.sh`.

use iced_x86::Instruction;
use iced_x86::Mnemonic::*;

use super::chains::{self, Chains};

/// How many weights `counters.s` has a stub for, and how far apart those lie.
pub(super) const STUBS: usize = 192;
pub(super) const STUB_BYTES: usize = 32;

/// In plain instructions: three cycles, on any processor of this century.
pub const OF_A_CHAINED_MULTIPLICATION: u32 = 3 * CYCLE / 10;

const CYCLE: u32 = 30;
const ATOMIC_WRITE: u32 = 120;

/// Of a block of optimised code.
pub(super) fn of_block(block: &[Instruction], is_loop: bool, chains: &mut Chains) -> u32 {
    if is_loop {
        of_instructions(block).max(CYCLE * chains.of_a_round(block))
    } else {
        // The neighbouring blocks fill most of the waits.
        of_instructions(block) + CYCLE / 3 * chains.longest(block)
    }
}

pub(super) fn of_instructions(block: &[Instruction]) -> u32 {
    block.iter().map(of_instruction).sum()
}

fn of_instruction(instruction: &Instruction) -> u32 {
    match instruction.mnemonic() {
        Nop | Int3 => 0,
        _ if instruction.has_lock_prefix() => ATOMIC_WRITE,
        Pause => 1500,
        Sha1rnds4 | Sha256rnds2 => 80,
        Call | Ret => 18,
        // These stand where a branch could not be foreseen, as in a search through much memory.
        Adc | Sbb | Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne => 70,
        Cmovg | Cmovge | Cmovl | Cmovle => 70,
        // One that closes a loop is nearly always foreseen.
        _ if instruction.is_jcc_short_or_near() => {
            if instruction.near_branch_target() > instruction.ip() { 27 } else { 16 }
        }
        _ if chains::is_free(instruction) => 0,
        it if chains::is_multiplication(it) => 22,
        it if chains::is_float_arithmetic(it) => 35,
        it if chains::is_division(it) => 55,
        _ => 9,
    }
}

/// A call of a function that has no markers: the allocator, or a part of std, of libc or of a C
/// library. `name` is empty for one in a shared library.
pub(super) fn of_call(name: &str) -> u32 {
    let has = |part| name.contains(part);
    match name.strip_prefix("__tsan_atomic") {
        Some(_) if has("load") || has("store") || has("fence") => 0,
        Some(_) => ATOMIC_WRITE,
        None if has("no_alloc_shim") || has("__wrap_") && has("cmp") => 0,
        None if has("__wrap_") => 330,
        None if has("3fmt") || has("..fmt..") => 2000,
        None => 750,
    }
}

/// The stub for a weight. It adds whole instructions, at least one, rounded to five binary digits.
pub(super) fn stub(weight: u32) -> usize {
    let whole = ((weight + 5) / 10).max(1);
    let shift = whole.max(16).ilog2() - 4;
    ((shift * 16 + (whole >> shift)) as usize).min(STUBS - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_adds_nearly_the_weight() {
        let added = |index| if index < 16 { index } else { (16 + index % 16) << (index / 16 - 1) };
        assert_eq!(added(stub(0)), 1);
        for weight in 1..32_000 {
            let added = added(stub(10 * weight)) as u32;
            assert!(added <= weight && weight - added <= weight / 16, "{weight}");
        }
    }
}
