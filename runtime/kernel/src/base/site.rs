//! Where tasks were spawned.

use std::fmt;
use std::panic::Location;

/// A place in the source, such as where a task was spawned.
pub type Site = &'static Location<'static>;

/// Stands for the site of a thread, since `pthread_create` is not told its caller's.
pub(crate) const UNKNOWN: Site = Location::caller();

/// Displays a [`Site`] for the user.
#[derive(Clone, Copy, Debug)]
pub struct SiteName(pub Site);

impl fmt::Display for SiteName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == UNKNOWN { f.write_str("an unknown line (a thread)") } else { self.0.fmt(f) }
    }
}
