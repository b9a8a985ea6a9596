//! Profiles: the costs that `cargo sim calibrate` measures on a machine, as TOML.
//!
//! ```toml
//! send_ns = 4000
//! loopback_latency_ns = 10_000
//! ```
//!
//! A key that is left out keeps its default.

use std::fmt::Write;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

pub use sim_kernel::Costs;
use toml::de::{DeTable, DeValue};

const MAX_FILE_BYTES: u64 = 64 << 10;

/// A second. A cost above that is a mistake in the unit.
const MAX_NANOS: u64 = 1_000_000_000;

/// One of the [`Costs`], as profiles and replay files name it.
pub(crate) struct Field {
    pub(crate) name: &'static str,
    meaning: &'static str,
    place: fn(&mut Costs) -> &mut Duration,
}

pub(crate) const FIELDS: &[Field] = &[
    Field {
        name: "timer_overhead_ns",
        meaning: "What the stopwatch reads when nothing ran.",
        place: |costs| &mut costs.timer_overhead,
    },
    Field {
        name: "thousand_instructions_ns",
        meaning: "The CPU time of a thousand plain instructions, where they are counted.",
        place: |costs| &mut costs.thousand_instructions,
    },
    Field {
        name: "send_ns",
        meaning: "The CPU time of one send on a socket.",
        place: |costs| &mut costs.send,
    },
    Field {
        name: "send_per_kib_ns",
        meaning: "The same for each KiB sent.",
        place: |costs| &mut costs.send_per_kib,
    },
    Field {
        name: "receive_ns",
        meaning: "The CPU time of one receive.",
        place: |costs| &mut costs.receive,
    },
    Field {
        name: "receive_per_kib_ns",
        meaning: "The same for each KiB received.",
        place: |costs| &mut costs.receive_per_kib,
    },
    Field {
        name: "loopback_latency_ns",
        meaning: "From a send on loopback until the receiver can run.",
        place: |costs| &mut costs.loopback_latency,
    },
    Field {
        name: "cold_start_300us_ns",
        meaning: "How long a core takes to get going after 0.3 ms of idleness.",
        place: |costs| &mut costs.cold_start.0[0],
    },
    Field {
        name: "cold_start_3ms_ns",
        meaning: "The same after 3 ms.",
        place: |costs| &mut costs.cold_start.0[1],
    },
    Field {
        name: "cold_start_30ms_ns",
        meaning: "The same after 30 ms or more.",
        place: |costs| &mut costs.cold_start.0[2],
    },
    Field {
        name: "cold_send_ns",
        meaning: "The extra CPU time of a send on loopback that wakes such a core.",
        place: |costs| &mut costs.cold_send,
    },
];

impl Field {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FIELDS.iter().find(|field| field.name == name)
    }

    pub(crate) fn get(&self, mut costs: Costs) -> u64 {
        (self.place)(&mut costs).as_nanos().try_into().unwrap_or(u64::MAX)
    }

    /// `None` if the value is out of range.
    pub(crate) fn set(&self, costs: &mut Costs, nanos: u64) -> Option<()> {
        (nanos <= MAX_NANOS).then(|| *(self.place)(costs) = Duration::from_nanos(nanos))
    }
}

/// Why a profile cannot be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file cannot be read, or is not UTF-8.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The path leads to something that no profile could be.
    #[error("a profile is a regular file of at most {} KiB", MAX_FILE_BYTES >> 10)]
    NotAProfile,
    /// It is not TOML.
    #[error("{0}")]
    Syntax(String),
    /// It sets nothing, which is what an interrupted calibration leaves.
    #[error("it is empty; `cargo sim calibrate` writes one")]
    Empty,
    /// A key is not the name of a cost.
    #[error("line {line}: unknown key {key:?}; the keys are {}", keys())]
    UnknownKey {
        /// The key's line, counted from 1.
        line: usize,
        /// The key.
        key: String,
    },
    /// A value is not a cost.
    #[error("line {line}: `{key}` must be a whole number of nanoseconds, from 0 to {MAX_NANOS}")]
    BadValue {
        /// The key's line, counted from 1.
        line: usize,
        /// The key.
        key: &'static str,
    },
}

fn keys() -> String {
    FIELDS.iter().map(|field| field.name).collect::<Vec<_>>().join(", ")
}

/// Reads the profile at `path`.
pub fn load(path: &Path) -> Result<Costs, Error> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() || metadata.len() > MAX_FILE_BYTES {
        return Err(Error::NotAProfile);
    }
    parse(&fs::read_to_string(path)?)
}

/// Reads the text of a profile.
pub fn parse(text: &str) -> Result<Costs, Error> {
    let table = DeTable::parse(text).map_err(|error| Error::Syntax(error.to_string()))?;
    if table.get_ref().is_empty() {
        return Err(Error::Empty);
    }
    let mut costs = Costs::default();
    for (key, value) in table.get_ref() {
        let line = 1 + text.bytes().take(key.span().start).filter(|&byte| byte == b'\n').count();
        let unknown = || Error::UnknownKey { line, key: key.get_ref().to_string() };
        let field = Field::named(key.get_ref()).ok_or_else(unknown)?;
        let set = number(value.get_ref()).and_then(|nanos| field.set(&mut costs, nanos));
        set.ok_or(Error::BadValue { line, key: field.name })?;
    }
    Ok(costs)
}

fn number(value: &DeValue) -> Option<u64> {
    let integer = value.as_integer()?;
    u64::from_str_radix(integer.as_str(), integer.radix()).ok()
}

/// The text of the profile that holds `costs`.
pub fn to_toml(costs: &Costs) -> String {
    let mut text =
        "# Costs for async-sim, in nanoseconds. Load them with SIM_PROFILE.\n".to_owned();
    for field in FIELDS {
        let _ = write!(text, "\n# {}\n{} = {}\n", field.meaning, field.name, field.get(*costs));
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fuzz::Random;

    fn distinct() -> Costs {
        let nanos = Duration::from_nanos;
        Costs {
            timer_overhead: nanos(1),
            thousand_instructions: nanos(11),
            send: nanos(2),
            send_per_kib: nanos(3),
            receive: nanos(4),
            receive_per_kib: nanos(5),
            loopback_latency: nanos(6),
            cold_start: sim_kernel::cpu::ColdStart([7, 8, 9].map(nanos)),
            cold_send: nanos(10),
        }
    }

    #[test]
    fn every_cost_is_written_and_read() {
        assert_eq!(parse(&to_toml(&distinct())).unwrap(), distinct());
    }

    /// Users keep these files, so these are never to be written again.
    #[test]
    fn the_profile_of_each_version_opens() {
        let thousand_instructions = Costs::default().thousand_instructions;
        let old = parse(include_str!("../fixtures/profile-0.1.toml")).unwrap();
        assert_eq!(old, Costs { thousand_instructions, ..distinct() });
        assert_eq!(parse(include_str!("../fixtures/profile-0.2.toml")).unwrap(), distinct());
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        let text = format!("\u{feff}{}", to_toml(&distinct()).replace('\n', "\r\n"));
        assert_eq!(parse(&text).unwrap(), distinct());
    }

    #[test]
    fn what_is_left_out_keeps_its_default() {
        let expected = Costs { send: Duration::from_micros(12), ..Costs::default() };
        assert_eq!(parse("send_ns = 12_000").unwrap(), expected);
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, expected) in [
            ("\nsend = 5", "line 2: unknown key \"send\"; the keys are timer_overhead_ns, "),
            ("[costs]\nsend_ns = 5", "line 1: unknown key \"costs\""),
            ("send_ns = -5", "line 1: `send_ns` must be a whole number"),
            ("send_ns = 1.5", "line 1: `send_ns` must be a whole number"),
            ("send_ns = \"4us\"", "line 1: `send_ns` must be a whole number"),
            ("send_ns = 1_000_000_001", "line 1: `send_ns` must be a whole number"),
            ("send_ns = 1\nsend_ns = 2", "TOML parse error at line 2"),
            ("# nothing\n", "it is empty"),
        ] {
            let error = parse(text).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_damaged_profile_is_refused_or_usable() {
        let text = to_toml(&distinct());
        let mut random = Random::new(3);
        for _ in 0..2_000 {
            if let Ok(costs) = parse(&String::from_utf8_lossy(&random.damage(text.as_bytes()))) {
                assert_eq!(parse(&to_toml(&costs)).unwrap(), costs);
            }
        }
    }
}
