//! Three words of each thread. A `thread_local!` has no name that instrumented code could link to,
//! and without optimisation each use of one makes seven calls. See `counters.s` in `cargo-sim`.

/// The weight of the code that the thread has run, in plain instructions.
pub(crate) const WORK: Word = Word(0);
/// The address at which the thread notes the blocks that it reaches, or 0.
pub(crate) const WATCHER: Word = Word(8);
/// The address of the run that the thread is in, or 0.
pub(crate) const RUN: Word = Word(16);

#[derive(Clone, Copy)]
pub(crate) struct Word(usize);

cfg_select! {
    target_arch = "x86_64" => {
        std::arch::global_asm!(
            ".pushsection .tbss.sim_thread, \"awT\", @nobits",
            ".weak sim_thread",
            ".hidden sim_thread",
            ".type sim_thread, @tls_object",
            ".balign 8",
            "sim_thread: .zero 24",
            ".popsection",
        );

        impl Word {
            #[inline(always)]
            pub(crate) fn get(self) -> u64 {
                let value;
                // SAFETY: the word is the calling thread's own.
                unsafe {
                    std::arch::asm!(
                        "mov {value}, [rip + sim_thread@GOTTPOFF]",
                        "mov {value}, fs:[{value} + {offset}]",
                        offset = in(reg) self.0,
                        value = out(reg) value,
                        options(pure, readonly, nostack, preserves_flags),
                    );
                }
                value
            }

            #[inline(always)]
            pub(crate) fn replace(self, new: u64) -> u64 {
                let old;
                // SAFETY: the word is the calling thread's own.
                unsafe {
                    std::arch::asm!(
                        "add {offset}, [rip + sim_thread@GOTTPOFF]",
                        "mov {old}, fs:[{offset}]",
                        "mov fs:[{offset}], {new}",
                        offset = inout(reg) self.0 => _,
                        old = out(reg) old,
                        new = in(reg) new,
                        options(nostack),
                    );
                }
                old
            }
        }
    }
    _ => {
        use std::cell::Cell;

        thread_local!(static WORDS: [Cell<u64>; 3] = const { [const { Cell::new(0) }; 3] });

        impl Word {
            #[inline(always)]
            pub(crate) fn get(self) -> u64 {
                WORDS.with(|words| words[self.0 / 8].get())
            }

            #[inline(always)]
            pub(crate) fn replace(self, new: u64) -> u64 {
                WORDS.with(|words| words[self.0 / 8].replace(new))
            }
        }
    }
}
