//! How long the instructions of a block wait for one another's results, in cycles.

use iced_x86::Mnemonic::{self, *};
use iced_x86::{Instruction, InstructionInfoFactory, OpAccess, OpKind, Register};

/// From the first-level cache.
const LOAD_CYCLES: u32 = 4;
const FLAGS: usize = Register::None as usize;

pub(super) struct Chains {
    operands: InstructionInfoFactory,
    /// The cycle in which each register has its value. What passes through memory is not followed.
    ready: [u32; 256],
}

impl Default for Chains {
    fn default() -> Chains {
        Chains { operands: InstructionInfoFactory::new(), ready: [0; 256] }
    }
}

impl Chains {
    /// The longest chain in one pass.
    pub(super) fn longest(&mut self, block: &[Instruction]) -> u32 {
        self.ready.fill(0);
        self.run(block)
    }

    /// What each further round of a loop adds to that.
    pub(super) fn of_a_round(&mut self, block: &[Instruction]) -> u32 {
        self.longest(block);
        let second = self.run(block);
        self.run(block).saturating_sub(second)
    }

    fn run(&mut self, block: &[Instruction]) -> u32 {
        block.iter().map(|instruction| self.finish(instruction)).max().unwrap_or(0)
    }

    fn finish(&mut self, instruction: &Instruction) -> u32 {
        // The processor runs on past these without waiting.
        if instruction.is_stack_instruction() || instruction.is_jcc_short_or_near() {
            return 0;
        }
        let address = [instruction.memory_base(), instruction.memory_index()];
        let mut start = if instruction.rflags_read() == 0 { 0 } else { self.ready[FLAGS] };
        let used = self.operands.info(instruction).used_registers();
        let used = used.iter().filter(|it| it.register() != Register::RSP);
        for input in used.clone().filter(|it| it.access() != OpAccess::Write) {
            let loads = instruction.mnemonic() != Lea && address.contains(&input.register());
            let ready = self.ready[input.register().full_register() as usize];
            start = start.max(ready + LOAD_CYCLES * u32::from(loads));
        }
        let end = start + cycles(instruction.mnemonic());
        for output in used.filter(|it| !matches!(it.access(), OpAccess::Read | OpAccess::CondRead))
        {
            self.ready[output.register().full_register() as usize] = end;
        }
        if instruction.rflags_modified() != 0 {
            self.ready[FLAGS] = end;
        }
        end
    }
}

fn cycles(mnemonic: Mnemonic) -> u32 {
    match mnemonic {
        Nop | Jmp => 0,
        _ if is_move(mnemonic) => 0,
        _ if is_multiplication(mnemonic) || is_float_arithmetic(mnemonic) => 3,
        Addpd | Addps | Subpd | Subps | Mulpd | Mulps => 3,
        _ if is_division(mnemonic) => 12,
        _ => 1,
    }
}

/// The processor renames a register, and fuses a comparison with its jump.
pub(super) fn is_free(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    (is_move(mnemonic) || matches!(mnemonic, Cmp | Test))
        && instruction.op_kinds().all(|kind| kind != OpKind::Memory)
}

#[rustfmt::skip]
fn is_move(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Mov | Movaps | Movapd | Movups | Movdqa | Movdqu | Vmovaps | Vmovapd | Vmovups | Vmovdqa | Vmovdqu
    )
}

pub(super) fn is_multiplication(mnemonic: Mnemonic) -> bool {
    matches!(mnemonic, Imul | Mul | Mulx | Crc32 | Pclmulqdq | Vpclmulqdq | Sha1rnds4 | Sha256rnds2)
}

#[rustfmt::skip]
pub(super) fn is_float_arithmetic(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Addsd | Addss | Subsd | Subss | Mulsd | Mulss | Vaddsd | Vaddss | Vsubsd | Vsubss | Vmulsd | Vmulss
    )
}

/// Or a square root.
#[rustfmt::skip]
pub(super) fn is_division(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Div | Idiv | Divsd | Divss | Divpd | Divps | Vdivsd | Vdivss | Vdivpd | Vdivps
            | Sqrtsd | Sqrtss | Sqrtpd | Sqrtps | Vsqrtsd | Vsqrtss | Vsqrtpd | Vsqrtps
    )
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, DecoderOptions};

    use super::*;

    fn decode(code: &[&[u8]]) -> Vec<Instruction> {
        Decoder::new(64, &code.concat(), DecoderOptions::NONE).into_iter().collect()
    }

    const LOAD: &[u8] = &[0x48, 0x8b, 0x07]; // mov rax, [rdi]
    const SQUARE: &[u8] = &[0x48, 0x0f, 0xaf, 0xc0]; // imul rax, rax
    const ADVANCE: &[u8] = &[0x48, 0x83, 0xc7, 0x08]; // add rdi, 8

    #[test]
    fn a_round_waits_only_for_what_it_takes_from_the_last() {
        let mut chains = Chains::default();
        let independent = decode(&[LOAD, SQUARE, ADVANCE]);
        assert_eq!((chains.longest(&independent), chains.of_a_round(&independent)), (7, 1));
        assert_eq!(chains.of_a_round(&decode(&[SQUARE, SQUARE, ADVANCE])), 6);
    }
}
