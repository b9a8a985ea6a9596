//! What to run: the attribute, overridden by the variables, overridden by a replay file.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;

use sim_kernel::Costs;

use crate::draws::Draws;
use crate::error::Error;
use crate::output::warn;
use crate::profile;
use crate::replay::{Conditions, Identity, Replay};
use crate::settings::Settings;
use crate::spec::Spec;

const DEFAULT_SEEDS: u64 = 16;

const SLOW_BUILD: &str = "cpu = \"measured\" is timing an unoptimised build, in which work takes \
    many times longer than in production. Pass --release, or set opt-level in [profile.test].";

#[derive(Clone)]
pub(crate) struct Plan {
    pub(crate) identity: Identity,
    pub(crate) seeds: RangeInclusive<u64>,
    pub(crate) conditions: Conditions,
    pub(crate) cores: usize,
    pub(crate) watchdog: Duration,
    /// The recording in `SIM_REPLAY`, if it is of this test.
    pub(crate) replay: Option<Replay>,
    /// The folder of saved failures.
    pub(crate) saved: PathBuf,
    /// It comes from a saved failure, which is expected to depart from its record.
    pub(crate) is_saved: bool,
    /// Its runs find the line of each switch.
    pub(crate) locates: bool,
    /// `cargo sim explore` chooses the seeds.
    pub(crate) is_explored: bool,
    /// What the runs draw, but for their seeds.
    pub(crate) draws: Draws,
    /// Only a build by `cargo sim` has one.
    pub(crate) reseed: Option<fn(u64)>,
    pub(crate) settings: Settings,
}

impl Plan {
    /// The plan for the test called `name`. `by_name` says that the user asked for it alone.
    pub(crate) fn new(spec: &Spec, name: &str, by_name: bool) -> Result<Self, Error> {
        let settings = Settings::from_env()?;
        let identity = Identity::new(&spec.origin, name);
        let replay = match &settings.replay {
            Some(path) => load_replay(path, &identity, by_name)?,
            None => None,
        };
        let (seeds, conditions) = match &replay {
            Some(replay) => (replay.draws.seed..=replay.draws.seed, replay.conditions),
            None => (seeds(spec, &settings), conditions(spec, &settings)?),
        };
        let watchdog = settings.watchdog.unwrap_or(spec.watchdog);
        let package = Path::new(spec.origin.package_dir.unwrap_or_default());
        let plan = Self {
            identity,
            seeds,
            conditions,
            cores: spec.cores,
            watchdog,
            draws: match &replay {
                Some(replay) => replay.draws.clone(),
                None => Draws { branches: settings.branches.0.clone(), ..Draws::default() },
            },
            reseed: spec.reseed,
            saved: settings.failures.clone().unwrap_or_else(|| package.join("sim-failures")),
            is_saved: false,
            locates: false,
            is_explored: false,
            replay,
            settings,
        };
        if plan.settings.debug && !plan.is_one_seed() {
            return Err(Error::DebugSweep);
        }
        if plan.settings.failures.is_some() && !plan.saved.is_dir() {
            return Err(Error::NoFailures(plan.saved));
        }
        // A bad folder is refused before a long sweep, not after it.
        if let Some(path) = plan.settings.trace.clone() {
            fs::create_dir_all(&path).map_err(|source| Error::TraceFolder { path, source })?;
        }
        if plan.is_recording() && !spec.origin.is_optimised() {
            static WARNED: Once = Once::new();
            WARNED.call_once(|| warn(SLOW_BUILD));
        }
        Ok(plan)
    }

    pub(crate) fn draws(&self, seed: u64) -> Draws {
        Draws { seed, ..self.draws.clone() }
    }

    pub(crate) fn is_swapped(&self) -> bool {
        self.reseed.is_some()
    }

    pub(crate) fn is_one_seed(&self) -> bool {
        self.seeds.start() == self.seeds.end()
    }

    /// Whether costs come from the stopwatch.
    pub(crate) fn is_recording(&self) -> bool {
        self.conditions.is_measured() && self.replay.is_none()
    }
}

fn seeds(spec: &Spec, settings: &Settings) -> RangeInclusive<u64> {
    settings.seeds.clone().unwrap_or_else(|| {
        let count = spec.seeds.unwrap_or(if spec.seed.is_some() { 1 } else { DEFAULT_SEEDS });
        let first = spec.seed.unwrap_or(0);
        first..=first.saturating_add(count.saturating_sub(1))
    })
}

fn conditions(spec: &Spec, settings: &Settings) -> Result<Conditions, Error> {
    let package = Path::new(spec.origin.package_dir.unwrap_or_default());
    let from_variable = settings.profile.clone().map(|path| ("SIM_PROFILE", path));
    let from_option = spec.profile.map(|path| ("the option `profile`", package.join(path)));
    let costs = match from_variable.or(from_option) {
        Some((setting, path)) => {
            profile::load(&path).map_err(|source| Error::Profile { setting, path, source })?
        }
        None => Costs::default(),
    };
    Ok(Conditions {
        cpu: settings.cpu.unwrap_or(spec.cpu).check()?,
        time_limit: settings.time_limit.unwrap_or(spec.time_limit),
        costs,
    })
}

/// The variable reaches every test in a suite, and those that it is not for run as usual. That is
/// said aloud, lest a renamed test seem to have passed its replay.
fn load_replay(path: &Path, this: &Identity, by_name: bool) -> Result<Option<Replay>, Error> {
    let replay =
        Replay::load(path).map_err(|source| Error::Replay { path: path.into(), source })?;
    let recorded = &replay.identity;
    if recorded == this {
        return Ok(Some(replay));
    }
    if by_name && recorded.name != this.name {
        let (recorded, this) = (Box::new(replay.identity), Box::new(this.clone()));
        return Err(Error::OtherTest { path: path.into(), recorded, this });
    }
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        warn(format_args!("SIM_REPLAY is a recording of {recorded}; other tests run as usual"));
    });
    Ok(None)
}
