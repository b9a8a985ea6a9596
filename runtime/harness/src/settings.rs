//! The `SIM_` variables.

use std::ffi::OsString;
use std::ops::RangeInclusive;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::Once;
use std::time::Duration;
use std::{env, fs, path};

use sim_kernel::Cpu;

use crate::command;
use crate::draws::Branches;
use crate::error::Error;
use crate::output::warn;
use crate::parse::{self, number, switch};

/// Every variable that the harness reads. A run never sees them, so they cannot change it by
/// any way but the intended one.
pub(crate) const VARIABLES: [&str; 18] = [
    "SIM_BRANCHES",
    "SIM_BREAK",
    "SIM_CHECK",
    "SIM_COMMAND",
    "SIM_CPU",
    "SIM_DEBUG",
    "SIM_EXPLORE",
    "SIM_FAILURES",
    "SIM_INSTRUMENT",
    "SIM_JOBS",
    "SIM_PROFILE",
    "SIM_REPLAY",
    "SIM_SEED",
    "SIM_SEEDS",
    "SIM_SHRINK",
    "SIM_TIME_LIMIT",
    "SIM_TRACE",
    "SIM_WATCHDOG",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) seeds: Option<RangeInclusive<u64>>,
    /// `SIM_SEED` asks for one run and no other.
    pub(crate) is_one_run: bool,
    pub(crate) branches: Branches,
    pub(crate) jobs: Option<usize>,
    pub(crate) cpu: Option<Cpu>,
    pub(crate) time_limit: Option<Duration>,
    pub(crate) watchdog: Option<Duration>,
    pub(crate) profile: Option<PathBuf>,
    pub(crate) replay: Option<PathBuf>,
    /// The folder of saved failures.
    pub(crate) failures: Option<PathBuf>,
    pub(crate) skips_failures: bool,
    /// The real time that shrinking may take.
    pub(crate) shrink: Option<Duration>,
    /// The folder for timelines.
    pub(crate) trace: Option<PathBuf>,
    /// What `cargo sim` was told, for the line that replays a run.
    pub(crate) instrument: Option<bool>,
    pub(crate) check: bool,
    pub(crate) debug: bool,
    pub(crate) break_at: Option<u64>,
    /// How `cargo sim` was called, quoted for a shell.
    pub(crate) command: Option<String>,
}

impl Settings {
    pub(crate) fn from_env() -> Result<Self, Error> {
        let strangers = strangers(env::vars_os())?;
        static WARNED: Once = Once::new();
        if !strangers.is_empty() {
            let (found, known) = (strangers.join(", "), VARIABLES.join(", "));
            WARNED.call_once(|| warn(format!("the simulator ignores {found}. It reads {known}")));
        }
        Self::read(&|name| env::var_os(name))
    }

    fn read(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Self, Error> {
        let variables = Variables(lookup);
        let seed = variables.parse("SIM_SEED", number, "a seed such as 7")?;
        let seeds = variables.parse("SIM_SEEDS", seeds, SEEDS)?;
        let break_at = variables.parse("SIM_BREAK", number, "the number of a step, such as 120")?;
        let debug = variables.parse("SIM_DEBUG", switch, "1 or 0")?;
        let branches = variables.parse("SIM_BRANCHES", Branches::parse, "what a report printed")?;
        if branches.is_some() && seed.is_none() {
            return Err(Error::BranchesAlone);
        }
        Ok(Self {
            is_one_run: seed.is_some(),
            branches: branches.unwrap_or_default(),
            // A pasted replay line must work in a shell that has exported a sweep.
            seeds: seed.map(|seed| seed..=seed).or(seeds),
            jobs: variables.parse("SIM_JOBS", parse::jobs, parse::JOBS)?,
            cpu: variables.parse(
                "SIM_CPU",
                |text| text.parse().ok(),
                "counted, seeded, measured or free",
            )?,
            time_limit: variables.parse("SIM_TIME_LIMIT", limit, LIMIT)?,
            watchdog: variables.parse("SIM_WATCHDOG", limit, LIMIT)?,
            profile: variables.path("SIM_PROFILE"),
            replay: variables.path("SIM_REPLAY"),
            failures: variables.path("SIM_FAILURES"),
            skips_failures: variables.switch("SIM_FAILURES") == Some(false),
            shrink: variables.parse("SIM_SHRINK", budget, "a duration such as 30s, or off")?,
            trace: match variables.switch("SIM_TRACE") {
                Some(true) => Some(command::output_folder("traces")),
                _ => variables.typed_path("SIM_TRACE").map(|typed| cargo_folder().join(typed)),
            },
            instrument: variables.parse("SIM_INSTRUMENT", switch, "1 or 0")?,
            check: variables.parse("SIM_CHECK", switch, "1 or 0")?.unwrap_or(false),
            debug: debug.unwrap_or(false) || break_at.is_some(),
            break_at,
            command: variables.get("SIM_COMMAND").map(|text| text.to_string_lossy().into_owned()),
        })
    }
}

/// The variables that look like ours and are not. They may be the user's own, but one that is a
/// slip of the finger away from ours is refused.
fn strangers(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Vec<String>, Error> {
    let mut strangers = Vec::new();
    for (name, value) in variables {
        let found = name.to_string_lossy().into_owned();
        let is_ours = VARIABLES.contains(&&*found)
            || found.as_bytes() == sim_kernel::FORK_SERVER_VARIABLE.to_bytes();
        let plain = found.trim().to_uppercase().replace('-', "_");
        let Some(rest) = plain.strip_prefix("SIM_").filter(|_| !is_ours && !value.is_empty())
        else {
            continue;
        };
        let distances = VARIABLES.map(|ours| (strsim::osa_distance(rest, &ours[4..]), ours));
        match distances.into_iter().min() {
            Some((distance, meant)) if distance <= 1 + usize::from(rest.len() > 5) => {
                return Err(Error::Misspelt { found, meant });
            }
            _ => strangers.push(found),
        }
    }
    Ok(strangers)
}

const SEEDS: &str = "a positive count such as 1000, or a range such as 500..1000 that is not empty";
const LIMIT: &str = "a positive duration such as 90s or 1h30m, or off";

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    /// CI systems turn an input that was left out into an empty variable, so that is no setting.
    fn get(&self, name: &str) -> Option<OsString> {
        (self.0)(name).filter(|value| !value.as_encoded_bytes().trim_ascii().is_empty())
    }

    fn parse<T>(
        &self,
        name: &'static str,
        parse: fn(&str) -> Option<T>,
        expected: &'static str,
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.get(name) else { return Ok(None) };
        let parsed = value.to_str().and_then(|text| parse(text.trim()));
        parsed.map(Some).ok_or(Error::Setting { name, value, expected })
    }

    fn switch(&self, name: &str) -> Option<bool> {
        switch(self.get(name)?.to_str()?.trim())
    }

    /// `off` and its like are no path. A file of settings has no shell to expand `~`.
    fn typed_path(&self, name: &str) -> Option<PathBuf> {
        let value = self.get(name).filter(|_| self.switch(name) != Some(false))?;
        let path = value.to_str().map_or(Path::new(&value), |text| Path::new(text.trim()));
        match (path.strip_prefix("~"), self.get("HOME")) {
            (Ok(rest), Some(home)) => Some(Path::new(&home).join(rest)),
            _ => Some(path.to_owned()),
        }
    }

    /// Cargo runs a test in its package's directory, but a relative path was typed in the shell's.
    fn path(&self, name: &str) -> Option<PathBuf> {
        let typed = self.typed_path(name)?;
        let from_shell = self.get("PWD").map(|shell| Path::new(&shell).join(&typed));
        let path = from_shell.filter(|path| path.exists()).unwrap_or(typed);
        Some(path::absolute(&path).unwrap_or(path))
    }
}

/// Where cargo was started, if it started this process, and otherwise where this process was.
fn cargo_folder() -> PathBuf {
    let parent = PathBuf::from(format!("/proc/{}", parent_id()));
    let is_cargo = fs::read(parent.join("comm")).is_ok_and(|name| name.starts_with(b"cargo"));
    let folder = if is_cargo { fs::read_link(parent.join("cwd")) } else { env::current_dir() };
    folder.unwrap_or_default()
}

fn seeds(text: &str) -> Option<RangeInclusive<u64>> {
    let (first, end) = text.split_once("..").unwrap_or(("0", text));
    let last = match end.strip_prefix('=') {
        Some(last) if text.contains("..") => number(last)?,
        _ => number(end)?.checked_sub(1)?,
    };
    Some(number(first)?..=last).filter(|seeds| !seeds.is_empty())
}

fn limit(text: &str) -> Option<Duration> {
    if text.eq_ignore_ascii_case("off") {
        return Some(Duration::MAX);
    }
    parse::duration(text).filter(|limit| !limit.is_zero())
}

fn budget(text: &str) -> Option<Duration> {
    if switch(text) == Some(false) { Some(Duration::ZERO) } else { parse::duration(text) }
}

/// A limit the way that a variable takes it.
pub(crate) fn limit_text(limit: Duration) -> String {
    match limit {
        Duration::MAX => "off".to_owned(),
        _ => humantime::format_duration(limit).to_string().replace(' ', ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Settings, Error> {
        Settings::read(&|name| {
            variables.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into())
        })
    }

    #[test]
    fn seeds_are_a_count_or_a_range() {
        for (text, expected) in [
            ("1", 0..=0),
            (" 1_000\r", 0..=999),
            ("500..1000", 500..=999),
            ("5 .. 7", 5..=6),
            ("5..=5", 5..=5),
            ("0..=18446744073709551615", 0..=u64::MAX),
        ] {
            assert_eq!(read(&[("SIM_SEEDS", text)]).unwrap().seeds, Some(expected), "{text:?}");
        }
    }

    #[test]
    fn one_seed_beats_a_sweep() {
        let settings = read(&[("SIM_SEEDS", "100"), ("SIM_SEED", "7")]).unwrap();
        assert_eq!(settings.seeds, Some(7..=7));
    }

    #[test]
    fn an_empty_variable_is_no_setting() {
        assert_eq!(read(&VARIABLES.map(|name| (name, " "))).unwrap(), Settings::default());
    }

    #[test]
    fn case_does_not_matter() {
        let settings =
            read(&[("SIM_CPU", "Free "), ("SIM_WATCHDOG", "OFF"), ("SIM_CHECK", "True")]);
        let Settings { cpu, watchdog, check, .. } = settings.unwrap();
        assert_eq!((cpu, watchdog, check), (Some(Cpu::Free), Some(Duration::MAX), true));
        let limit = read(&[("SIM_TIME_LIMIT", "1H 30M")]).unwrap().time_limit;
        assert_eq!(limit, Some(Duration::from_mins(90)));
    }

    #[test]
    fn a_bad_value_is_named_with_its_variable() {
        for (name, values) in [
            ("SIM_SEED", &["-1", "seven", "1.0", "18446744073709551616"][..]),
            ("SIM_SEEDS", &["0", "5..5", "9..3", "1..", "=4", "1,000", "1..2..3"]),
            ("SIM_JOBS", &["0", "257", "two"]),
            ("SIM_CPU", &["fast"]),
            ("SIM_TIME_LIMIT", &["5", "0s", "-1s"]),
            ("SIM_CHECK", &["2"]),
        ] {
            for value in values {
                let error = read(&[(name, value)]).unwrap_err().to_string();
                assert!(error.starts_with(&format!("{name}={value:?}")), "{error}");
            }
        }
    }

    #[test]
    fn off_is_no_path() {
        for name in ["SIM_TRACE", "SIM_REPLAY", "SIM_PROFILE"] {
            for value in ["off", "OFF\r", "0", "false"] {
                assert_eq!(read(&[(name, value)]).unwrap(), Settings::default());
            }
        }
        let trace = |value| read(&[("SIM_TRACE", value), ("HOME", "/me")]).unwrap().trace.unwrap();
        assert!(trace("1").ends_with("sim/traces") && trace("./off").ends_with("off"));
        assert_eq!(trace("~/traces"), Path::new("/me/traces"));
    }

    #[test]
    fn a_slip_of_the_finger_is_refused_and_a_stranger_is_named() {
        let check = |name: &str| strangers([(name.into(), "1".into())].into_iter());
        for (name, meant) in [
            ("SIM_SEDS", "SIM_SEEDS"),
            ("sim_seed", "SIM_SEED"),
            ("SIM_TIMELIMIT", "SIM_TIME_LIMIT"),
            ("SIM_CHEKC", "SIM_CHECK"),
            ("SIM_JOB", "SIM_JOBS"),
        ] {
            assert!(check(name).unwrap_err().to_string().ends_with(&format!("mean {meant}?")));
        }
        assert_eq!(check("SIM_NODES").unwrap(), ["SIM_NODES"]);
        assert!(check("SIMPLE").unwrap().is_empty() && check("SIM_SEED").unwrap().is_empty());
    }

    #[test]
    fn a_limit_survives_a_replay_line() {
        for length in [Duration::new(5400, 1500), Duration::from_secs(1 << 30), Duration::MAX] {
            assert_eq!(limit(&limit_text(length)), Some(length));
        }
    }

    #[test]
    fn no_text_panics() {
        let pieces = ["0", "9", "18446744073709551615", "..", "=", "_", " ", "s", "y", "é", "."];
        let mut random = crate::fuzz::Random::new(1);
        for _ in 0..5_000 {
            let text: String = (0..random.below(6)).map(|_| *random.pick(&pieces)).collect();
            assert!(seeds(&text).is_none_or(|seeds| !seeds.is_empty()), "{text:?}");
            assert!(limit(&text).is_none_or(|limit| !limit.is_zero()), "{text:?}");
        }
    }
}
