//! Descriptors that outlive their run, in a static that runs of one real process have in common.
//!
//! No other run gives out such a number, whether it is later or goes on at the same time. That of a
//! real file goes on working.

use std::collections::{BTreeMap, BTreeSet};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::Mutex;

use sim_image::Single;
use sim_kernel::outside;

/// The lowest descriptor of a linked process. Linux's default `fs.nr_open` keeps real ones below.
pub const FIRST: RawFd = 1 << 20;
/// How far apart the runs begin. C libraries have arrays that descriptors index, so it is not far.
const BAND: RawFd = 1 << 16;

struct Numbers {
    /// The starts of the bands in which runs are going on.
    bands: BTreeSet<RawFd>,
    /// With a real descriptor for the same file, if there is one.
    kept: BTreeMap<RawFd, Option<OwnedFd>>,
}

fn numbers<R>(f: impl FnOnce(&mut Numbers) -> R) -> R {
    static NUMBERS: Single<Mutex<Numbers>> =
        Single::new(Mutex::new(Numbers { bands: BTreeSet::new(), kept: BTreeMap::new() }));
    outside(|| f(&mut NUMBERS.lock().expect("nothing panics with it")))
}

/// The numbers of one run.
pub(super) struct Band {
    start: RawFd,
    /// It and those above it are free.
    pub first: RawFd,
}

impl Band {
    pub fn claim() -> Self {
        numbers(|Numbers { bands, kept }| {
            let free = |start: RawFd| {
                let first =
                    kept.range(start..start + BAND).next_back().map_or(start, |(fd, _)| fd + 1);
                (first < start + BAND / 2 && bands.insert(start)).then(|| Self { start, first })
            };
            let mut starts = (FIRST..RawFd::MAX / 2).step_by(BAND as usize);
            starts.find_map(free).expect("the runs of this process have leaked every descriptor")
        })
    }

    /// The run is over, and something still has `fd`.
    pub fn keep(&self, fd: RawFd, real: Option<OwnedFd>) {
        numbers(|numbers| drop(numbers.kept.insert(fd, real)));
    }
}

impl Drop for Band {
    fn drop(&mut self) {
        numbers(|numbers| numbers.bands.remove(&self.start));
    }
}

/// The real descriptor that has taken the place of `fd`, whose run is over. Works anywhere.
pub fn successor(fd: RawFd) -> Option<RawFd> {
    numbers(|numbers| Some(numbers.kept.get(&fd)?.as_ref()?.as_raw_fd()))
}

/// Closes `fd` if its run is over, and returns whether it was. Works anywhere.
pub fn close_kept(fd: RawFd) -> bool {
    numbers(|numbers| numbers.kept.remove(&fd).is_some())
}

/// Whether `fd` is still open although its run is over.
pub fn is_kept(fd: RawFd) -> bool {
    numbers(|numbers| numbers.kept.contains_key(&fd))
}
