//! How long a disk takes, and how often it fails.

use std::time::Duration;

use sim_kernel::Time;

/// The speed, size and faults of a disk.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// What each read, write or change to a directory takes, besides moving its bytes.
    pub latency: Duration,
    /// Shared by reads and writes. Never zero.
    pub bytes_per_second: u64,
    /// What a sync takes once the writes before it are through.
    pub sync_cost: Duration,
    /// How much file data fits.
    pub capacity_bytes: u64,
    /// Whether others have taken all the room that is left.
    pub is_full: bool,
    /// The chance that a read fails.
    pub read_errors: f64,
    /// The chance that a write, or a change to a directory, fails.
    pub write_errors: f64,
    /// The chance that a sync fails.
    pub sync_errors: f64,
    /// The chance that a read finds a bit flipped.
    pub bit_rot: f64,
}

impl Default for Settings {
    /// A sound, roomy solid-state drive.
    fn default() -> Self {
        Self {
            latency: Duration::from_micros(10),
            bytes_per_second: 1_000_000_000,
            sync_cost: Duration::from_micros(500),
            capacity_bytes: 1 << 50,
            is_full: false,
            read_errors: 0.0,
            write_errors: 0.0,
            sync_errors: 0.0,
            bit_rot: 0.0,
        }
    }
}

impl Settings {
    pub(super) fn instant() -> Self {
        let (latency, sync_cost) = (Duration::ZERO, Duration::ZERO);
        Self { latency, sync_cost, bytes_per_second: u64::MAX, ..Self::default() }
    }
}

/// The requests ahead of the next one.
///
/// Transfers are served one at a time, and so are syncs. A sync waits for the transfers before it
/// but holds up none after it: on Linux a log can be appended to while it is being synced.
#[derive(Default)]
pub(super) struct Queue {
    transfers_end: Time,
    syncs_end: Time,
    stall_end: Time,
}

impl Queue {
    pub fn transfer(&mut self, bytes: usize, settings: &Settings, now: Time) {
        let nanos = bytes as u128 * 1_000_000_000 / u128::from(settings.bytes_per_second);
        let moving = Duration::from_nanos(nanos.try_into().unwrap_or(u64::MAX));
        self.transfers_end = self.first_free(now) + settings.latency + moving;
    }

    pub fn transfers_end(&self) -> Time {
        self.transfers_end
    }

    /// Returns when the sync ends.
    pub fn sync(&mut self, settings: &Settings, now: Time) -> Time {
        self.syncs_end = self.first_free(now).max(self.syncs_end) + settings.sync_cost;
        self.syncs_end
    }

    pub fn hold_transfers_until(&mut self, end: Time) {
        self.transfers_end = self.transfers_end.max(end);
    }

    pub fn stall_until(&mut self, end: Time) {
        self.stall_end = self.stall_end.max(end);
    }

    /// Drops every request. A stall goes on.
    pub fn clear(&mut self) {
        *self = Self { stall_end: self.stall_end, ..Self::default() };
    }

    fn first_free(&self, now: Time) -> Time {
        now.max(self.transfers_end).max(self.stall_end)
    }
}
