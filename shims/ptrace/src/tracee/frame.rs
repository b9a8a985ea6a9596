//! Entering a signal handler and coming back from it, with the frame that Linux would build.

use std::io;

use sim_os::memory::Dense;
use sim_os::signal::{Action, Info, Set, Stack};

use super::real::{self, address};
use super::{Registers, Tracee};

/// What a function may use below the stack pointer.
const RED_ZONE_BYTES: u64 = 128;

/// The registers up to AVX-512 and protection keys. Tiles come after, and need a permission.
const XSAVE_BYTES: usize = 2752;
const NT_X86_XSTATE: u64 = 0x202;

const SAVED_REGISTERS: usize = 18;

// Where things are in a `ucontext_t`, in words.
const STACK: usize = 2;
const REGISTERS: usize = 5;
const SEGMENTS: usize = REGISTERS + libc::REG_CSGSFS as usize;
const FAULT_ADDRESS: usize = REGISTERS + libc::REG_CR2 as usize;
const XSAVE_AREA: usize = 28;
const MASK: usize = 37;
const CONTEXT_WORDS: usize = 38;

/// A call of a handler.
pub(crate) struct Frame {
    pub(crate) action: Action,
    pub(crate) info: Info,
    /// The mask that comes back afterwards.
    pub(crate) mask: Set,
    /// The thread's stack for signals.
    pub(crate) stack: Stack,
    /// The top of another stack to run on.
    pub(crate) switch_to: Option<u64>,
}

impl Tracee {
    /// Fails with `EFAULT` if the stack has no room.
    pub(crate) fn enter_handler(&self, frame: &Frame) -> io::Result<()> {
        let mut registers = self.registers();
        let top = frame.switch_to.unwrap_or(registers.rsp.wrapping_sub(RED_ZONE_BYTES));
        let xsave_at = top.wrapping_sub(XSAVE_BYTES as u64) & !63;
        let info_at = xsave_at.wrapping_sub(128);
        let context_at = info_at.wrapping_sub(CONTEXT_WORDS as u64 * 8);

        let mut context = [0u64; CONTEXT_WORDS];
        let Stack { base, flags, size, .. } = frame.stack;
        context[STACK..REGISTERS].copy_from_slice(&[base as u64, flags as u32 as u64, size as u64]);
        context[REGISTERS..SEGMENTS].copy_from_slice(&in_order(&mut registers).map(|saved| *saved));
        context[SEGMENTS] = registers.cs | registers.ss << 48;
        context[FAULT_ADDRESS] = u64::from_ne_bytes(frame.info.as_bytes().as_chunks().0[2]);
        (context[XSAVE_AREA], context[MASK]) = (xsave_at, frame.mask.0);

        let mut xsave = Xsave::of(self)?;
        let restorer = frame.action.restorer.to_ne_bytes();
        let bytes =
            [&restorer[..], context.as_bytes(), frame.info.as_bytes(), xsave.saved()].concat();
        let rsp = context_at.wrapping_sub(8);
        let is_alternate = frame.switch_to.is_some() || frame.stack.holds(registers.rsp);
        if is_alternate && !frame.stack.holds(rsp) {
            return Err(io::Error::from_raw_os_error(libc::EFAULT));
        }
        self.write_to_stack(rsp, &bytes)?;

        const DIRECTION_AND_TRAP_FLAGS: u64 = 0x500;
        self.registers.set(Registers {
            rip: frame.action.handler as u64,
            rsp,
            rdi: frame.info.signal as u64,
            rsi: info_at,
            rdx: context_at,
            rax: 0,
            eflags: registers.eflags & !DIRECTION_AND_TRAP_FLAGS,
            ..registers
        });
        Ok(())
    }

    /// `rt_sigreturn`. Gives the mask and the stack in the frame, which the handler may have changed.
    pub(crate) fn leave_handler(&self) -> io::Result<(Set, Stack)> {
        let context: [u64; CONTEXT_WORDS] = self.read_words(self.registers().rsp)?;
        self.change_registers(|registers| {
            for (register, saved) in in_order(registers).into_iter().zip(&context[REGISTERS..]) {
                *register = *saved;
            }
        });
        if context[XSAVE_AREA] != 0 {
            let mut xsave = Xsave::of(self)?;
            self.read(context[XSAVE_AREA], xsave.saved())?;
            let vector = [address(&xsave.bytes), xsave.length as u64];
            self.ptrace(libc::PTRACE_SETREGSET, NT_X86_XSTATE, address(&vector))?;
        }
        let mut stack = Stack::default();
        (stack.base, stack.size) = (context[STACK] as usize, context[STACK + 2] as usize);
        stack.flags = context[STACK + 1] as i32;
        Ok((Set(context[MASK]), stack))
    }
}

/// As in `mcontext_t`.
fn in_order(registers: &mut Registers) -> [&mut u64; SAVED_REGISTERS] {
    let Registers {
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        rdi,
        rsi,
        rbp,
        rbx,
        rdx,
        rax,
        rcx,
        rsp,
        rip,
        eflags,
        ..
    } = registers;
    [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip, eflags]
}

/// The floating-point and vector registers.
pub(super) struct Xsave {
    bytes: [u8; 16 << 10],
    length: usize,
}

impl Xsave {
    pub(super) fn of(tracee: &Tracee) -> io::Result<Self> {
        let mut bytes = [0; 16 << 10];
        let mut vector = [address(&raw mut bytes), bytes.len() as u64];
        let request = libc::PTRACE_GETREGSET.into();
        let arguments = [request, tracee.pid()?, NT_X86_XSTATE, address(&raw mut vector)];
        // SAFETY: the request writes no more than the `iovec` allows, and its length.
        unsafe { real::call(libc::SYS_ptrace, arguments) }?;
        Ok(Self { bytes, length: vector[1] as usize })
    }

    pub(super) fn saved(&mut self) -> &mut [u8] {
        &mut self.bytes[..XSAVE_BYTES]
    }
}
