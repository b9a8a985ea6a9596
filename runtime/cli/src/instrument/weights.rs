//! What code weighs. The unit is a plain instruction, of which a processor does several at once.

use iced_x86::Mnemonic::{self, *};
use iced_x86::{Instruction, OpKind, Register};

/// How many weights `counters.s` has a stub for, and how far apart those lie.
pub(super) const STUBS: usize = 192;
pub(super) const STUB_BYTES: usize = 32;

/// A multiplication that the next instruction waits for: three cycles, on any processor of this century.
pub const OF_A_CHAINED_MULTIPLICATION: u32 = 9;

const ATOMIC_WRITE: u32 = 20;

pub(super) fn of_instruction(instruction: &Instruction) -> u32 {
    let mnemonic = instruction.mnemonic();
    let own = match mnemonic {
        Nop | Int3 => return 0,
        _ if instruction.has_lock_prefix() => ATOMIC_WRITE,
        // The processor renames a register, and fuses a comparison with its jump.
        Mov | Movaps | Movapd | Movdqa | Vmovaps | Vmovapd | Vmovdqa | Cmp | Test
            if instruction.op_kinds().all(|kind| kind != OpKind::Memory) =>
        {
            0
        }
        Pause => 150,
        Div | Idiv => 20,
        Divsd | Divss | Divpd | Divps | Vdivsd | Vdivss | Vdivpd | Vdivps => 16,
        Sqrtsd | Sqrtss | Sqrtpd | Sqrtps | Vsqrtsd | Vsqrtss | Vsqrtpd | Vsqrtps => 24,
        Addsd | Addss | Subsd | Subss | Mulsd | Mulss => 5,
        Vaddsd | Vaddss | Vsubsd | Vsubss | Vmulsd | Vmulss => 5,
        Imul | Mul | Mulx | Crc32 | Pclmulqdq | Vpclmulqdq => 5,
        Sha1rnds4 | Sha256rnds2 => 10,
        Call | Ret => 2,
        // These stand where a branch could not be foreseen, so the next instruction waits for them.
        Adc | Sbb | Cmova | Cmovae | Cmovb | Cmovbe | Cmove | Cmovne => 3,
        Cmovg | Cmovge | Cmovl | Cmovle => 3,
        // One that closes a loop is nearly always foreseen.
        _ if is_conditional_jump(mnemonic)
            && instruction.near_branch_target() > instruction.ip() =>
        {
            4
        }
        _ => 1,
    };
    // An item that is looked up by an index is waited for too, and may not be in the cache.
    let is_scalar = (Register::AL..=Register::R15).contains(&instruction.op0_register());
    let looks_up = is_scalar && mnemonic != Lea && instruction.memory_index() != Register::None;
    own + 3 * u32::from(looks_up)
}

#[rustfmt::skip]
pub(super) fn is_conditional_jump(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Ja | Jae | Jb | Jbe | Je | Jg | Jge | Jl | Jle | Jne | Jno | Jnp | Jns | Jo | Jp | Js
    )
}

/// A call of a function that has no markers: the allocator, or a part of std, of libc or of a C
/// library. `name` is empty for one in a shared library.
pub(super) fn of_call(name: &str) -> u32 {
    let has = |part| name.contains(part);
    match name.strip_prefix("__tsan_atomic") {
        Some(_) if has("load") || has("store") || has("fence") => 0,
        Some(_) => ATOMIC_WRITE,
        None if has("no_alloc_shim") || has("__wrap_") && has("cmp") => 0,
        None if has("__wrap_") => 25,
        None if has("3fmt") || has("..fmt..") => 250,
        None => 100,
    }
}

/// The stub for a weight, which is rounded to five binary digits.
pub(super) fn stub(weight: u32) -> usize {
    let shift = weight.max(16).ilog2() - 4;
    ((shift * 16 + (weight >> shift)) as usize).min(STUBS - 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stub_adds_nearly_the_weight() {
        let added = |index| if index < 16 { index } else { (16 + index % 16) << (index / 16 - 1) };
        for weight in 0..32_000 {
            let added = added(stub(weight)) as u32;
            assert!(added <= weight && weight - added <= weight / 16, "{weight}");
        }
    }
}
