//! What the source code says about a test.

use std::hint::black_box;
use std::path::Path;
use std::time::Duration;

use sim_kernel::{Cpu, Statics};

/// Makes the [`Spec`] of the enclosing function, with the default options.
#[macro_export]
macro_rules! spec {
    () => {{
        fn probe() -> usize {
            fn ignore(_: &[u8]) {}
            let padding = [0; $crate::Origin::PADDING];
            ignore(&padding);
            $crate::Origin::stack_position()
        }
        $crate::Spec::new($crate::Origin {
            probe,
            probe_path: ::core::any::type_name_of_val(&probe),
            file: ::core::file!(),
            package: ::core::option_env!("CARGO_PKG_NAME"),
            package_dir: ::core::option_env!("CARGO_MANIFEST_DIR"),
            binary: ::core::option_env!("CARGO_BIN_NAME"),
            integration: ::core::option_env!("CARGO_TARGET_TMPDIR").is_some(),
        })
    }};
}

/// Where a test was compiled. Filled in by [`spec!`].
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// A function inside the test's, with `PADDING` bytes on its stack that nothing needs.
    pub probe: fn() -> usize,
    pub probe_path: &'static str,
    pub file: &'static str,
    pub package: Option<&'static str>,
    pub package_dir: Option<&'static str>,
    pub binary: Option<&'static str>,
    /// The target is an integration test or a benchmark.
    pub integration: bool,
}

impl Origin {
    pub const PADDING: usize = 4096;

    #[inline(never)]
    pub fn stack_position() -> usize {
        let local = 0u8;
        black_box(&raw const local).addr()
    }

    /// Whether the test's own crate was optimised. No `cfg` tells: `debug_assertions` stays on
    /// when a test profile raises `opt-level`. But any optimiser drops the probe's padding.
    pub(crate) fn is_optimised(&self) -> bool {
        Self::stack_position().abs_diff((self.probe)()) < Self::PADDING
    }

    /// The function's path, crate first.
    pub(crate) fn path(&self) -> &'static str {
        let path = self.probe_path.strip_suffix("::probe").unwrap_or(self.probe_path);
        path.trim_end_matches("::{{closure}}")
    }

    pub(crate) fn crate_name(&self) -> &'static str {
        self.path().split_once("::").map_or(self.path(), |(name, _)| name)
    }

    /// The path of the module that is the function's file.
    pub(crate) fn file_module(&self) -> &'static str {
        let file = Path::new(self.file);
        let is_folder = file.ends_with("mod.rs");
        let name =
            if is_folder { file.parent().and_then(Path::file_name) } else { file.file_stem() };
        let segment = format!("::{}::", name.unwrap_or_default().display());
        let end = self.path().find(&segment).map(|start| start + segment.len() - "::".len());
        end.map_or(self.crate_name(), |end| &self.path()[..end])
    }

    /// The function's path within its crate, which is how libtest names a test.
    pub(crate) fn function(&self) -> &'static str {
        self.path().split_once("::").map_or(self.path(), |(_, function)| function)
    }
}

/// A test or a `main`, and the options of its attribute. The `SIM_` variables override them.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Spec {
    pub(crate) origin: Origin,
    pub(crate) seed: Option<u64>,
    pub(crate) seeds: Option<u64>,
    pub(crate) cpu: Cpu,
    pub(crate) cores: usize,
    pub(crate) statics: Statics,
    pub(crate) time_limit: Duration,
    pub(crate) watchdog: Duration,
    pub(crate) profile: Option<&'static str>,
    pub(crate) should_panic: bool,
    /// Only a build by `cargo sim` has one.
    pub(crate) reseed: Option<fn(u64)>,
    pub(crate) names_cause: bool,
}

impl Spec {
    #[doc(hidden)]
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            seed: None,
            seeds: None,
            cpu: Cpu::default(),
            cores: 1,
            statics: Statics::Private,
            time_limit: Duration::from_secs(60 * 60),
            watchdog: Duration::from_secs(30),
            profile: None,
            should_panic: false,
            reseed: None,
            names_cause: false,
        }
    }

    /// The defaults for code that was not written for a simulator: one seed and no time limit.
    pub fn tokio(self) -> Self {
        self.seeds(1).time_limit(Duration::MAX)
    }

    /// The first seed, which is the only one unless [`seeds`](Self::seeds) asks for more.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// How many seeds to run.
    pub fn seeds(self, count: u64) -> Self {
        Self { seeds: Some(count), ..self }
    }

    /// What a poll costs.
    pub fn cpu(self, cpu: Cpu) -> Self {
        Self { cpu, ..self }
    }

    /// How many cores the host `test` has.
    pub fn cores(self, cores: usize) -> Self {
        Self { cores, ..self }
    }

    /// Whose statics the other hosts use.
    pub fn statics(self, statics: Statics) -> Self {
        Self { statics, ..self }
    }

    /// The virtual time after which a run fails. `Duration::MAX` is no limit.
    pub fn time_limit(self, time_limit: Duration) -> Self {
        Self { time_limit, ..self }
    }

    /// The real time for which a run may stand still. `Duration::MAX` is no limit.
    pub fn watchdog(self, watchdog: Duration) -> Self {
        Self { watchdog, ..self }
    }

    /// The [profile](crate::profile) to load, relative to the package's directory.
    pub fn profile(self, path: &'static str) -> Self {
        Self { profile: Some(path), ..self }
    }

    /// What `cargo sim` has generated to reseed a thread's generators, if this is its build.
    pub fn swapped(self, reseed: Option<fn(u64)>) -> Self {
        Self { reseed, ..self }
    }

    /// Whether libtest takes a panic for success. A bad setting must then not be reported by one.
    pub fn should_panic(self, should_panic: bool) -> Self {
        Self { should_panic, ..self }
    }

    /// Whether `#[should_panic]` has an `expected`. Only then will a failure do that is no panic.
    pub fn names_cause(self, names_cause: bool) -> Self {
        Self { names_cause, ..self }
    }
}

#[cfg(test)]
mod tests {
    /// It has the name of the function that `spec!` declares.
    #[test]
    fn probe() {
        assert_eq!(spec!().origin.function(), "spec::tests::probe");
        assert_eq!(spec!().origin.file_module(), "sim_harness::spec");
    }
}
