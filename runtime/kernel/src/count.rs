//! The two words of each thread that instrumented code uses. See `counters.s` in `cargo-sim`.

/// The weight of the code that the thread has run, in plain instructions.
pub(crate) const WORK: Word = Word(0);
/// The address at which the thread notes the blocks that it reaches, or 0.
pub(crate) const WATCHER: Word = Word(8);

#[derive(Clone, Copy)]
pub(crate) struct Word(usize);

// A `thread_local!` has no name that other code could link to.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss.sim_thread, \"awT\", @nobits",
    ".weak sim_thread",
    ".hidden sim_thread",
    ".type sim_thread, @tls_object",
    ".balign 8",
    "sim_thread: .zero 16",
    ".popsection",
);

impl Word {
    #[inline(always)]
    pub(crate) fn replace(self, new: u64) -> u64 {
        cfg_select! {
            target_arch = "x86_64" => {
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
            _ => { let _ = (self.0, new); 0 }
        }
    }
}
