//! Finding that a tracee waits for another thread in a loop with no call in it.
//!
//! Real time decides when we look, and must leave no mark. So only a loop counts whose every lap
//! leaves all registers and memory as they were, which single steps prove. However many laps have
//! gone by, the tracee is then left at the same point of it.

use std::collections::BTreeMap;
use std::io;

use sim_os::fs::PAGE_BYTES;

use super::frame::Xsave;
use super::{Registers, Stop, Tracee};

/// Room for any instruction.
type Code = [u8; 32];
/// The general registers as instructions number them, and then `rip`, the flags and `fs`.
type Point = [u64; 19];

/// The contents of each page, if it is mapped, from before the first step that may have used it.
type Pages = BTreeMap<u64, Option<Vec<u8>>>;

impl Tracee {
    /// The spin of at most `steps` that it is in. `ticks` are where it has been seen in this turn.
    pub(super) fn spin(&self, steps: usize, ticks: &[Registers]) -> io::Result<Option<Stop>> {
        let before = self.cpu_time()?;
        // How often this runs depends on real time, so it must stay off the simulation's heap.
        let lap = sim_kernel::outside(|| self.find_lap(steps))?;
        self.lap.set(lap.as_ref().map(Vec::len));
        self.fetched.take();
        // The search is not its own work.
        self.used.set(self.used.get() + (self.cpu_time()? - before));
        Ok(lap.map(|lap| {
            let earlier = ticks.partition_point(|tick| lap.binary_search(&point(tick)).is_err());
            Stop::Spin { share_before: earlier as f64 / ticks.len().max(1) as f64 }
        }))
    }

    /// Steps through at most about `most` instructions in search of a lap. Gives its points, sorted.
    fn find_lap(&self, most: usize) -> io::Result<Option<Vec<Point>>> {
        let (mut lap, mut pages) = (vec![point(&self.registers())], Pages::new());
        let mut vectors = Xsave::of(self)?;
        loop {
            if lap.len() > most || !self.step(&mut pages)? {
                return Ok(None);
            }
            let reached = point(&self.registers());
            if reached == lap[0]
                && pages.iter().all(|(&start, before)| self.page(start) == *before)
                && Xsave::of(self)?.saved() == vectors.saved()
            {
                break;
            }
            lap.push(reached);
        }
        let mut sorted = lap.clone();
        sorted.sort_unstable();
        // Two points that differ only in memory could not be told apart.
        let Some(least) = sorted.chunk_by(Point::eq).find(|equal| equal.len() == 1) else {
            return Ok(None);
        };
        for _ in lap.iter().take_while(|it| **it != least[0]) {
            self.step(&mut pages)?;
        }
        Ok(Some(sorted))
    }

    /// Runs one instruction, unless that is one to leave to an ordinary run.
    fn step(&self, pages: &mut Pages) -> io::Result<bool> {
        let (before, mut code) = (self.registers(), Code::default());
        let used = self.read(before.rip, &mut code).ok().and_then(|()| addresses(&code, &before));
        let Some(used) = used else { return Ok(false) };
        // An operand may reach into the next page.
        for address in used.into_iter().flat_map(|it| [it, it.wrapping_add(PAGE_BYTES)]) {
            pages.entry(address & !(PAGE_BYTES - 1)).or_insert_with_key(|&start| self.page(start));
        }
        let signal = loop {
            self.ptrace(libc::PTRACE_SINGLESTEP, 0, 0)?;
            match libc::WSTOPSIG(self.wait()?) {
                // A fault comes again when it goes on.
                signal @ (libc::SIGTRAP | libc::SIGSEGV | libc::SIGBUS | libc::SIGILL) => {
                    break signal;
                }
                libc::SIGFPE => break libc::SIGFPE,
                _ => {}
            }
        };
        self.registers.set(self.fetch_registers()?);
        Ok(signal == libc::SIGTRAP)
    }

    fn page(&self, start: u64) -> Option<Vec<u8>> {
        let mut bytes = vec![0; PAGE_BYTES as usize];
        self.read(start, &mut bytes).ok().map(|()| bytes)
    }
}

#[rustfmt::skip]
fn point(it: &Registers) -> Point {
    /// The processor sets it for its own ends.
    const RESUME_FLAG: u64 = 1 << 16;
    [
        it.rax, it.rcx, it.rdx, it.rbx, it.rsp, it.rbp, it.rsi, it.rdi,
        it.r8, it.r9, it.r10, it.r11, it.r12, it.r13, it.r14, it.r15,
        it.rip, it.eflags & !RESUME_FLAG, it.fs_base,
    ]
}

/// Addresses at most a page below all that the instruction may write: its operand, the stack, and
/// where a string goes. One with no operand is read as if it had one, which is harmless.
///
/// `None` if it calls the kernel, would notice the stepping, or has a rare form of address.
fn addresses(code: &Code, registers: &Registers) -> Option<[u64; 3]> {
    let is_prefix = |byte: &&u8| {
        matches!(
            byte,
            0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64 | 0x66 | 0x67 | 0xf0 | 0xf2 | 0xf3
        )
    };
    let (prefixes, rest) = code.split_at(code.iter().take(14).take_while(is_prefix).count());
    let rex = prefixes.last().filter(|&byte| byte >> 4 == 4).map_or(0, |&byte| byte);
    let (rex, operand) = match *rest {
        // `syscall` and `sysenter`, the traps, `pushf` and `popf`, and a load of `ss`.
        [0x0f, 0x05 | 0x34, ..] | [0xcc | 0xcd | 0xf1 | 0x9c | 0x9d | 0x8e, ..] => return None,
        // EVEX, `gs`, an absolute store, `enter`, and a bit of memory that a register picks.
        [0x62 | 0x65 | 0xa2 | 0xa3 | 0xc8, ..] | [0x0f, 0xab | 0xb3 | 0xbb, ..0xc0, ..] => {
            return None;
        }
        // `movdir64b`.
        [0x0f, 0x38, 0xf8, ..] => return None,
        [0xc4, inverted, ..] => (!inverted >> 5, &rest[4..]),
        [0xc5, ..] => (0, &rest[3..]),
        [0x0f, 0x38 | 0x3a, ..] => (rex, &rest[3..]),
        [0x0f, ..] => (rex, &rest[2..]),
        _ => (rex, &rest[1..]),
    };
    let segment = if prefixes.contains(&0x64) { registers.fs_base } else { 0 };
    let width = if prefixes.contains(&0x67) { u32::MAX.into() } else { u64::MAX };
    let operand = segment.wrapping_add(effective_address(rex, operand, registers) & width);
    Some([operand, registers.rsp.wrapping_sub(16), registers.rdi])
}

/// `bytes` begin with a ModRM byte. What is relative to `rip` comes out a few bytes low.
fn effective_address(rex: u8, bytes: &[u8], registers: &Registers) -> u64 {
    const STACK: u8 = 4;
    const FRAME: u8 = 5;
    let register = |number: u8| point(registers)[usize::from(number)];
    let (mode, has_index) = (bytes[0] >> 6, bytes[0] & 7 == STACK);
    let (last, offset) = (bytes[usize::from(has_index)], &bytes[usize::from(has_index) + 1..]);
    let index = last >> 3 & 7 | (rex & 2) << 2;
    let indexed = if has_index && index != STACK { register(index) << (last >> 6) } else { 0 };
    let long = i64::from(i32::from_le_bytes([offset[0], offset[1], offset[2], offset[3]]));
    let base = register(last & 7 | (rex & 1) << 3);
    let (base, offset) = match mode {
        0 if last & 7 == FRAME => (if has_index { 0 } else { registers.rip }, long),
        0 => (base, 0),
        1 => (base, offset[0].cast_signed().into()),
        _ => (base, long),
    };
    base.wrapping_add(indexed).wrapping_add_signed(offset)
}

#[cfg(test)]
mod tests {
    use iced_x86::{Decoder, InstructionInfoFactory, OpAccess, Register};
    use sim_kernel::Rng;

    use super::*;

    #[test]
    fn no_write_of_random_code_is_missed() {
        let (mut rng, mut factory) = (Rng::from_seed(0, "test", 0), InstructionInfoFactory::new());
        let mut checked = 0;
        for _ in 0..200_000 {
            let mut code: Code = std::array::from_fn(|_| rng.below(256) as u8);
            let starts: [&[u8]; 6] = [&[], &[0x0f], &[0xc4], &[0xc5], &[0x64, 0x4b], &[0x66, 0x0f]];
            let start = starts[rng.pick(starts.len())];
            code[..start.len()].copy_from_slice(start);
            // SAFETY: registers are numbers.
            let registers: Registers =
                unsafe { std::mem::transmute([(); 27].map(|()| rng.below(1 << 46))) };
            let instruction = Decoder::with_ip(64, &code, registers.rip, 0).decode();
            let Some(found) = addresses(&code, &registers) else { continue };
            let value = |register: Register, _, _| match register {
                Register::FS => Some(registers.fs_base),
                _ if register.is_gpr64() => Some(point(&registers)[register.number()]),
                _ => register.is_segment_register().then_some(0),
            };
            for used in factory.info(&instruction).used_memory() {
                let is_read = matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
                if let Some(address) = used.virtual_address(0, value).filter(|_| !is_read) {
                    let is_near = |it: &u64| address.wrapping_sub(*it) < PAGE_BYTES;
                    assert!(found.iter().any(is_near), "{:?}: {code:x?}", instruction.code());
                    checked += 1;
                }
            }
        }
        assert!(checked > 10_000, "{checked}");
    }
}
