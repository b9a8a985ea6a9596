//! Replay files: all that a `measured` or shrunk run depends on besides the code.

mod format;

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, process};

use sim_kernel::{Costs, Cpu};

use crate::draws::Draws;
use crate::spec::Origin;

/// The longest tape that is recorded, and so the longest that is read.
pub(crate) const MAX_TAPE_BYTES: usize = 256 << 20;

/// The most faults that a file names.
pub(crate) const MAX_FAULTS: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Replay {
    pub(crate) identity: Identity,
    pub(crate) draws: Draws,
    /// Whether `cargo sim` built the test. Format 1 does not say.
    pub(crate) is_swapped: Option<bool>,
    pub(crate) conditions: Conditions,
    /// A run that a signal or the watchdog stopped has none.
    pub(crate) digest: Option<u64>,
    /// The steps and any measured costs, as the kernel wrote them.
    pub(crate) tape: Vec<u8>,
}

/// The settings that, with the seed, decide a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Conditions {
    pub(crate) cpu: Cpu,
    pub(crate) time_limit: Duration,
    pub(crate) costs: Costs,
}

impl Conditions {
    pub(crate) fn is_measured(&self) -> bool {
        self.cpu == Cpu::Measured
    }
}

/// Which test a recording is of. It holds no path, so that it is the same on every machine.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Identity {
    pub(crate) package: String,
    pub(crate) target: String,
    pub(crate) name: String,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it is not a regular file")]
    NotAFile,
    #[error("it is not a replay file")]
    Foreign,
    #[error("it is an archive; unpack it first")]
    Archive,
    #[error("its line ends were converted, as if it were text; have git treat it as binary")]
    Converted,
    #[error(
        "it has format {0}, and this version of async-sim reads up to format {known}; upgrade async-sim",
        known = format::VERSION
    )]
    Newer(u32),
    #[error("it is too large: {0} bytes, and the limit is {limit} MiB", limit = MAX_TAPE_BYTES >> 20)]
    Oversized(u64),
    #[error("it is truncated: it ends after {0} bytes")]
    Truncated(u64),
    #[error("it is corrupt: {0}")]
    Corrupt(&'static str),
}

impl Replay {
    pub(crate) fn load(path: &Path) -> Result<Self, Error> {
        // Before opening, which would wait for ever on a pipe.
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(Error::NotAFile);
        }
        format::decode(BufReader::new(File::open(path)?), metadata.len())
    }

    /// Why this build, whatever its code, cannot run as the recorded one did.
    pub(crate) fn difference_from(&self, is_swapped: bool) -> Option<&'static str> {
        match (self.is_swapped, is_swapped) {
            (None, _) => Some("it was recorded by async-sim 0.1, in which seeds ran differently"),
            (Some(true), false) => {
                Some("it was recorded under `cargo sim`, and this is plain cargo")
            }
            (Some(false), true) => {
                Some("it was recorded under plain cargo, and this is `cargo sim`")
            }
            _ if self.conditions.cpu.check().is_err() => {
                Some("it was recorded with counted compute, and this build is not instrumented")
            }
            _ => None,
        }
    }

    /// Writes the file into `folder`. Its name tells recordings apart, so that a line printed
    /// earlier goes on replaying the run that it was printed for.
    pub(crate) fn save(&self, folder: &Path) -> io::Result<PathBuf> {
        let (bytes, checksum) = format::encode(self);
        let name =
            format!("{}-{}-{checksum:08x}.replay", self.identity.file_stem(), self.draws.seed);
        let path = folder.join(name);
        let unfinished = path.with_extension(format!("{}.part", process::id()));
        fs::create_dir_all(folder)?;
        let written = fs::write(&unfinished, bytes).and_then(|()| fs::rename(&unfinished, &path));
        if written.is_err() {
            let _ = fs::remove_file(&unfinished);
        }
        written.map(|()| path)
    }
}

impl Identity {
    pub(crate) fn new(origin: &Origin, name: &str) -> Self {
        let package = origin.package.unwrap_or_default().to_owned();
        Self { package, target: origin.crate_name().to_owned(), name: name.to_owned() }
    }

    /// Short and plain enough for any file system and any store of artifacts.
    pub(crate) fn file_stem(&self) -> String {
        let stem = format!("{}.{}", self.target, self.name.replace("::", "."));
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '.' { c } else { '_' };
        stem.chars().map(plain).take(160).collect()
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} (target {:?}, package {:?})", self.name, self.target, self.package)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Users keep these files, so this one is never to be written again.
    #[test]
    fn a_file_of_format_1_opens() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1.replay");
        let Replay { identity, draws, is_swapped, conditions, digest, tape } =
            Replay::load(path.as_ref()).unwrap();
        assert_eq!(
            identity.to_string(),
            r#""subject" (target "determinism", package "sim-tests")"#
        );
        assert_eq!((digest, tape.len()), (Some(0xbc11_632a_78ff_a900), 341));
        assert_eq!((draws, is_swapped), (Draws::default(), None));
        assert_eq!(conditions.cpu, Cpu::Measured);
        assert_eq!(conditions.time_limit, Duration::from_secs(3600));
        assert_eq!(conditions.costs.send, Duration::from_micros(4));
    }

    #[test]
    fn a_build_that_cannot_count_says_so_of_a_counted_recording() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-2.replay");
        let mut replay = Replay::load(path.as_ref()).unwrap();
        assert_eq!(replay.difference_from(true), None);
        replay.conditions.cpu = Cpu::Counted;
        let why = replay.difference_from(true).unwrap_or_default();
        assert_eq!(why.ends_with("not instrumented"), !sim_image::is_instrumented());
    }
}
