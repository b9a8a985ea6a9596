//! The test attributes of the async-sim simulator.

mod options;
mod test;
mod tokio;

use proc_macro::TokenStream;

/// Runs an `async fn` as a test, in a simulation, once for each of several seeds.
///
/// Each seed gets a fresh process. The function may return anything that a `#[test]` may, and
/// `#[should_panic]` and `#[ignore]` work as usual. A failure prints a line that replays it.
///
/// | Option | Default | Meaning |
/// |---|---|---|
/// | `seeds = 200` | 16 | How many seeds to run. |
/// | `seed = 7` | 0 | The first seed; without `seeds`, the only one. |
/// | `cpu = "measured"` | `"counted"` under `cargo sim`, else `"seeded"` | What a poll costs: one of those two, `"measured"` or `"free"`. |
/// | `cores = 4` | 1 | The cores of the host `test`, on which the function runs. |
/// | `statics = "shared"` | `"private"` | All hosts use the test's statics, and no boot has its own. |
/// | `time_limit = "10m"` | `"1h"` | The virtual time after which the run fails, or `"off"`. |
/// | `watchdog = "2m"` | `"30s"` | The real time for which a run may stand still, or `"off"`. |
/// | `profile = "sim.toml"` | none | Costs from `cargo sim calibrate`, relative to the package. |
/// | `crate = "simulator"` | `"sim"` | The dependency's name, if it was renamed. |
///
/// The variables `SIM_SEED`, `SIM_SEEDS`, `SIM_CPU`, `SIM_TIME_LIMIT`, `SIM_WATCHDOG` and
/// `SIM_PROFILE` override the options.
#[proc_macro_attribute]
pub fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    test::expand(options.into(), item.into()).into()
}

/// `#[tokio::test]` under `cargo sim`.
#[proc_macro_attribute]
pub fn tokio_test(options: TokenStream, item: TokenStream) -> TokenStream {
    tokio::test(options.into(), item.into()).into()
}

/// `#[tokio::main]` under `cargo sim`.
#[proc_macro_attribute]
pub fn tokio_main(options: TokenStream, item: TokenStream) -> TokenStream {
    tokio::main(options.into(), item.into()).into()
}

/// The second half of [`macro@tokio_test`].
#[doc(hidden)]
#[proc_macro_attribute]
pub fn tokio_enter_test(library: TokenStream, item: TokenStream) -> TokenStream {
    tokio::enter_test(library.into(), item.into()).into()
}

/// The second half of [`macro@tokio_main`].
#[doc(hidden)]
#[proc_macro_attribute]
pub fn tokio_enter_main(library: TokenStream, item: TokenStream) -> TokenStream {
    tokio::enter_main(library.into(), item.into()).into()
}
