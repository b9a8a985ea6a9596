//! The settings that decide what work costs.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::base::nanos;

/// Where the cost of a poll comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cpu {
    /// What `Seeded` draws, plus the work that it did, counted in instructions. The seed alone names
    /// the run. It needs `cargo sim`, and is the default there.
    Counted,
    /// 1 to 10 µs, drawn from the seed. The seed alone names the run. The default under plain cargo.
    Seeded,
    /// The real CPU time that it took. Replay needs the recorded costs.
    Measured,
    /// Nothing, for exact assertions about time.
    Free,
}

impl Default for Cpu {
    fn default() -> Cpu {
        if sim_image::is_instrumented() { Cpu::Counted } else { Cpu::Seeded }
    }
}

impl Cpu {
    /// Refuses `Counted` in a build that cannot count.
    #[doc(hidden)]
    pub fn check(self) -> Result<Cpu, NotInstrumented> {
        if self == Cpu::Counted && self != Cpu::default() { Err(NotInstrumented) } else { Ok(self) }
    }

    /// The name that settings use.
    pub fn name(self) -> &'static str {
        match self {
            Cpu::Counted => "counted",
            Cpu::Seeded => "seeded",
            Cpu::Measured => "measured",
            Cpu::Free => "free",
        }
    }
}

impl fmt::Display for Cpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Cpu {
    type Err = UnknownCpu;

    fn from_str(text: &str) -> Result<Cpu, UnknownCpu> {
        [Cpu::Counted, Cpu::Seeded, Cpu::Measured, Cpu::Free]
            .into_iter()
            .find(|cpu| cpu.name().eq_ignore_ascii_case(text.trim()))
            .ok_or(UnknownCpu)
    }
}

/// The text names no [`Cpu`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected `counted`, `seeded`, `measured` or `free`")]
pub struct UnknownCpu;

/// [`Cpu::Counted`] was asked of a build that cannot count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "cpu = \"counted\" needs an instrumented build: run `cargo sim test` on x86-64, without \
     SIM_INSTRUMENT=0 or `instrument = false`"
)]
pub struct NotInstrumented;

/// The costs that are modelled because they cannot be measured in a simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Costs {
    /// What the stopwatch reads when nothing ran. It is taken off every reading.
    pub timer_overhead: Duration,
    /// The CPU time of a thousand plain instructions, in `counted`.
    pub thousand_instructions: Duration,
    /// The CPU time of one send on a socket.
    pub send: Duration,
    /// The same for each KiB sent.
    pub send_per_kib: Duration,
    /// The CPU time of one receive.
    pub receive: Duration,
    /// The same for each KiB received.
    pub receive_per_kib: Duration,
    /// From a send on loopback until the receiver can run.
    pub loopback_latency: Duration,
    /// What an idle core adds to that, and to any other wake.
    pub cold_start: ColdStart,
    /// What a send on loopback costs on top if it has to wake a rested core, in `measured`.
    pub cold_send: Duration,
}

/// How long a core takes to get going after it has been idle for each of [`ColdStart::RESTS`].
/// It has to wake, and its caches have gone cold. Only `measured` counts this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ColdStart(pub [Duration; 3]);

impl ColdStart {
    /// The times of idleness.
    pub const RESTS: [Duration; 3] =
        [Duration::from_micros(300), Duration::from_millis(3), Duration::from_millis(30)];
    /// A shorter rest costs nothing.
    pub(crate) const SHORTEST_NANOS: u64 = 100_000;

    /// Interpolates between the known points, and stays level after the last.
    pub(crate) fn nanos_after(&self, idle_nanos: u64) -> u64 {
        let (mut rest, mut cost) = (Self::SHORTEST_NANOS, 0);
        for (next_rest, next_cost) in Self::RESTS.map(nanos).into_iter().zip(self.0.map(nanos)) {
            if idle_nanos < next_rest {
                let (past, span) = (idle_nanos.saturating_sub(rest), next_rest - rest);
                return (cost * (span - past) + next_cost * past) / span;
            }
            (rest, cost) = (next_rest, next_cost);
        }
        cost
    }
}

impl Default for Costs {
    fn default() -> Costs {
        Costs {
            timer_overhead: Duration::from_nanos(20),
            thousand_instructions: Duration::from_nanos(100),
            send: Duration::from_micros(4),
            send_per_kib: Duration::from_nanos(100),
            receive: Duration::from_micros(1),
            receive_per_kib: Duration::from_nanos(60),
            loopback_latency: Duration::from_micros(10),
            cold_start: ColdStart::default(),
            cold_send: Duration::ZERO,
        }
    }
}

/// The cost of a send or a receive, in nanoseconds.
#[derive(Clone, Copy)]
pub(crate) struct Transfer {
    fixed: u64,
    per_kib: u64,
}

impl Transfer {
    pub(crate) fn new(fixed: Duration, per_kib: Duration) -> Transfer {
        Transfer { fixed: nanos(fixed), per_kib: nanos(per_kib) }
    }

    #[inline(always)]
    pub(crate) fn of(self, bytes: usize) -> u64 {
        self.fixed.saturating_add(self.per_kib.saturating_mul(bytes as u64) / 1024)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cold_start_is_interpolated_between_the_rests() {
        let cold = ColdStart([40, 100, 70].map(Duration::from_micros));
        let rests = [0, 100, 200, 300, 1_650, 3_000, 16_500, 30_000, u64::MAX / 1000];
        let costs = rests.map(|micros| cold.nanos_after(micros * 1000) / 1000);
        assert_eq!(costs, [0, 0, 20, 40, 70, 100, 85, 70, 70]);
    }
}
