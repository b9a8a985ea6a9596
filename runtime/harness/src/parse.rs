//! Values as people type them, in a `SIM_` variable or after an option of `cargo sim`.

use std::time::Duration;

/// Each job holds two descriptors, and a process often has only 1,024.
const MAX_JOBS: usize = 256;

/// What [`jobs`] expects.
pub const JOBS: &str = "a number from 1 to 256";

/// A whole number, which may have underscores.
pub fn number(text: &str) -> Option<u64> {
    text.trim().replace('_', "").parse().ok()
}

/// How many seeds run at once.
pub fn jobs(text: &str) -> Option<usize> {
    text.trim().parse().ok().filter(|jobs| (1..=MAX_JOBS).contains(jobs))
}

/// A duration such as `90s` or `1h 30m`, in either case: `10M` is minutes, not months.
pub fn duration(text: &str) -> Option<Duration> {
    humantime::parse_duration(&text.trim().to_ascii_lowercase()).ok()
}

/// On or off, in any of the usual words.
pub fn switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" | "on" => Some(true),
        "0" | "false" | "no" | "none" | "off" => Some(false),
        _ => None,
    }
}
