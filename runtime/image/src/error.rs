//! Why there can be no copy.

use std::io;

/// Why the executable cannot be copied.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// It runs at one address only.
    #[error("the test executable is not position-independent: drop `-C relocation-model`")]
    FixedAddress,
    /// The statics of `std` cannot be found in it.
    #[error(
        "the test executable has no symbols for `std`: set `strip = false` or `\"debuginfo\"` in \
         its profile, and drop `-C prefer-dynamic`"
    )]
    NoSymbols,
    /// There are [`MAX_COPIES`](crate::MAX_COPIES) already.
    #[error("a run has room for {} boots with private statics", crate::arena::MAX_COPIES)]
    TooMany,
    /// The system refused.
    #[error("the test executable cannot be mapped (see `ulimit -v` and `vm.max_map_count`): {0}")]
    Mapping(String),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Mapping(error.to_string())
    }
}
