//! Finding the markers in a function's machine code, and the instructions that each stands for.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

use super::chains::Chains;
use super::weights;

/// The increment of one of LLVM's counters.
pub(super) struct Marker {
    /// The addresses that may be overwritten, with anything that changes only the flags.
    pub(super) place: Range<u64>,
    /// Of its block's own instructions.
    pub(super) weight: u32,
}

/// Where a call leads.
#[derive(Clone, Copy)]
pub(super) enum Callee {
    At(u64),
    /// To whatever the word at this address points to.
    Through(u64),
}

#[derive(Default)]
pub(super) struct Blocks {
    pub(super) markers: Vec<Marker>,
    /// Each with the index of its block's marker.
    pub(super) calls: Vec<(usize, Callee)>,
    /// Those of the function in hand.
    code: Vec<Instruction>,
    jump_targets: Vec<u64>,
    /// Those of the block in hand, without its marker.
    block: Vec<Instruction>,
    chains: Chains,
}

impl Blocks {
    /// Adds those of the function at `address`. LLVM's counters lie in `counters`.
    pub(super) fn scan(&mut self, bytes: &[u8], address: u64, counters: &Range<u64>) {
        self.decode(bytes, address);
        let Self { markers, calls, code, jump_targets, block, chains } = self;
        // What is yet to be given to a marker.
        let (mut weight, mut callees) = (0, Vec::new());
        // The marker of the block in hand, or of one from which control runs on into it.
        let mut marker: Option<usize> = None;
        // Unoptimised code passes its values through the stack, where no chain can be followed.
        let mut is_optimised = true;
        // A loop keeps the address of what it calls in a register.
        let mut loaded = [None; 16];
        let (mut index, mut start) = (0, address);
        block.clear();
        while let Some(instruction) = code.get(index) {
            if let Some(length) = marker_length(&code[index..], counters) {
                index += length;
                (marker, is_optimised) = (Some(markers.len()), length == 1);
                markers
                    .push(Marker { place: instruction.ip()..code[index - 1].next_ip(), weight: 0 });
            } else {
                index += 1;
                block.push(*instruction);
                callees.extend(callee(instruction, &mut loaded));
            }
            let last = &code[index - 1];
            let stops = matches!(last.mnemonic(), Mnemonic::Jmp | Mnemonic::Ret | Mnemonic::Ud2);
            let ends_block = stops
                || index == code.len()
                || last.is_jcc_short_or_near()
                || jump_targets.binary_search(&last.next_ip()).is_ok();
            if !ends_block {
                continue;
            }
            weight += match is_optimised {
                true => weights::of_block(block, last.near_branch_target() == start, chains),
                false => weights::of_instructions(block),
            };
            block.clear();
            start = last.next_ip();
            // The code generator makes blocks of its own, which count with their neighbours.
            if let Some(marker) = marker {
                markers[marker].weight += std::mem::take(&mut weight);
                calls.extend(callees.drain(..).map(|callee| (marker, callee)));
            }
            if stops {
                (marker, weight) = (None, 0);
                callees.clear();
            }
        }
    }

    fn decode(&mut self, bytes: &[u8], address: u64) {
        self.code.clear();
        self.code.extend(Decoder::with_ip(64, bytes, address, DecoderOptions::NONE));
        self.jump_targets.clear();
        self.jump_targets.extend(self.code.iter().map(Instruction::near_branch_target));
        self.jump_targets.retain(|&target| target > address);
        self.jump_targets.sort_unstable();
    }
}

/// How many instructions the marker at the start of `code` has, if there is one. Unoptimised, it is
/// a load, an addition and a store.
fn marker_length(code: &[Instruction], counters: &Range<u64>) -> Option<usize> {
    let is_counter = |instruction: &Instruction| {
        instruction.memory_base() == Register::RIP
            && counters.contains(&instruction.memory_displacement64())
    };
    let adds = |it: &Instruction| matches!(it.mnemonic(), Mnemonic::Inc | Mnemonic::Add);
    match code {
        [first, ..] if !is_counter(first) => None,
        [first, ..] if adds(first) => Some(1),
        [load, addition, rest @ ..] if load.op0_kind() == OpKind::Register && adds(addition) => {
            Some(if rest.first().is_some_and(is_counter) { 3 } else { 1 })
        }
        _ => None,
    }
}

fn callee(instruction: &Instruction, loaded: &mut [Option<Callee>; 16]) -> Option<Callee> {
    let word = (instruction.memory_base() == Register::RIP)
        .then(|| Callee::Through(instruction.memory_displacement64()));
    let register = (instruction.op0_register() as usize).wrapping_sub(Register::RAX as usize);
    match (instruction.mnemonic(), loaded.get_mut(register)) {
        (Mnemonic::Mov, Some(register)) => {
            *register = word;
            None
        }
        (Mnemonic::Call, Some(register)) => *register,
        (Mnemonic::Call, None) if instruction.op0_kind() == OpKind::NearBranch64 => {
            Some(Callee::At(instruction.near_branch_target()))
        }
        (Mnemonic::Call, None) => word,
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNTERS: Range<u64> = 0x1000..0x2000;

    fn scan(bytes: &[u8]) -> Vec<(Range<u64>, u32)> {
        let mut blocks = Blocks::default();
        blocks.scan(bytes, 0, &COUNTERS);
        blocks.markers.into_iter().map(|marker| (marker.place, marker.weight)).collect()
    }

    #[test]
    fn a_loop_weighs_what_it_repeats_wherever_its_marker_lies() {
        let code = [
            &[0x53][..],                     // push rbx
            &[0xfe, 0x05, 0, 0x10, 0, 0],    // inc byte [counter]
            &[0x48, 0xf7, 0xf1],             // again: div rcx
            &[0x8a, 0x05, 0, 0x10, 0, 0],    // mov al, [counter]
            &[0x04, 0x01],                   // add al, 1
            &[0x88, 0x05, 0xf8, 0x0f, 0, 0], // mov [counter], al
            &[0x75, 0xed],                   // jne again
        ];
        assert_eq!(scan(&code.concat()), [(1..7, 9), (10..24, 71)]);
    }

    #[test]
    fn any_bytes_give_markers_that_have_room_for_a_call() {
        let mut rng = sim_kernel::Rng::from_seed(0, "test", 0);
        for length in 0..500 {
            let mut bytes = vec![0; length];
            rng.fill(&mut bytes);
            for piece in bytes.chunks_exact_mut(23) {
                piece[..6].copy_from_slice(&[[0xfe, 0x8a][length % 2], 0x05, 0, 0x10, 0, 0]);
            }
            let has_room = |place: &Range<u64>| place.start + 6 <= place.end;
            assert!(scan(&bytes).iter().all(|(place, _)| has_room(place)));
        }
    }
}
