//! The memory that a launcher, one fork server and its children share.
//!
//! They take turns. The launcher touches the board only while its server has no child, and a
//! child only between its fork and its exit. All are the same binary, so types agree.

use std::cell::UnsafeCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::mem::MaybeUninit;
use std::ops::Deref;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{fmt, io, slice};

use memmap2::{Advice, MmapRaw};
use rustix::fs::{MemfdFlags, memfd_create};
use sim_kernel::{Branch, Moment, Time};

use crate::draws::{self, Draws, MAX_BRANCHES, Permit};
use crate::plan::Plan;
use crate::replay::{Conditions, MAX_FAULTS, MAX_TAPE_BYTES};

/// Room for some fifty million steps.
pub(crate) const MAX_TRACE_BYTES: usize = 1 << 30;

pub(crate) const MAX_CHECKPOINTS: usize = 32;

pub(crate) type Blocks = Vec<((u64, u64), Vec<u64>)>;

/// One run, as the launcher asks for it.
#[derive(Clone, Copy)]
pub(crate) struct Order {
    pub(crate) seed: u64,
    /// Gives each test entropy of its own.
    pub(crate) salt: u64,
    pub(crate) conditions: Conditions,
    pub(crate) cores: usize,
    pub(crate) watchdog: Duration,
    /// Whether the tape is read.
    pub(crate) replay: bool,
    /// Whether only the permitted faults may strike.
    pub(crate) selective: bool,
    /// Whether to record a timeline.
    pub(crate) traced: bool,
    pub(crate) locates: bool,
    pub(crate) steps: Steps,
    /// Whether to note the blocks of code that it reaches.
    pub(crate) covers: bool,
    /// The tick after which it ends as if it had passed. Only a run that branches looks at this.
    pub(crate) horizon: u64,
    /// It may leave checkpoints, and only whether and how it fails is of interest.
    pub(crate) is_trial: bool,
    /// The slot of the checkpoint that it goes on from.
    pub(crate) resumes: Option<usize>,
}

/// What a child does after each step.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Steps {
    Ignore,
    Log,
    /// Compare it with the log that the previous run left.
    Compare,
    /// Stop in the debugger at the step with this number.
    Break(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verdict {
    /// The child ended without a word.
    Missing,
    Passed,
    Failed,
    /// A signal or the watchdog ended the run, so there is no digest.
    Stopped,
    /// The run left the log of steps.
    Differed,
}

/// How far a run has got.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    /// Its latest tick.
    pub(crate) moment: Moment,
    /// Those of the logs of its [course](Shared::course).
    lengths: [usize; 3],
}

impl Place {
    /// How many faults have been decided on.
    pub(crate) fn asked(self) -> usize {
        self.lengths[0] / size_of::<u64>()
    }
}

/// Room for a [checkpoint](crate::checkpoints).
pub(crate) struct Slot {
    /// Zero while it is free.
    pub(crate) pid: AtomicI32,
    /// The server is to end it before the next run.
    pub(crate) is_dismissed: AtomicBool,
    place: UnsafeCell<Place>,
}

impl Slot {
    pub(crate) fn place(&self) -> Place {
        // SAFETY: it is the caller's turn, and no reference to the place is ever handed out.
        unsafe { self.place.get().read() }
    }

    pub(crate) fn set_place(&self, place: Place) {
        // SAFETY: as above.
        unsafe { self.place.get().write(place) };
    }
}

/// The board's contents. All zeroes is a valid value, and pages cost nothing until they are used.
#[repr(C)]
pub(crate) struct Shared {
    order: UnsafeCell<MaybeUninit<Order>>,
    verdict: AtomicU8,
    pub(crate) digest: AtomicU64,
    pub(crate) step_count: AtomicU64,
    /// The step at which a replay left its tape, or 0, and the time.
    pub(crate) departure: [AtomicU64; 2],
    /// Why the run did not pass.
    reason: Log<{ 1 << 20 }>,
    /// What `#[should_panic]` is held against: whether it was a panic, and what it said.
    pub(crate) panicked: AtomicBool,
    pub(crate) gist: Log<{ 1 << 20 }>,
    /// The faults that may strike, and a description of each that has.
    permitted: Log<{ Permit::BYTES * MAX_FAULTS }>,
    pub(crate) struck: Log<{ 8 * MAX_FAULTS }>,
    /// The id of each that a selective run has decided on, whichever way.
    asked: Log<{ 8 * MAX_FAULTS }>,
    /// The ids of the faults before which a trial leaves checkpoints.
    stops: Log<{ 8 * MAX_CHECKPOINTS }>,
    pub(crate) checkpoints: [Slot; MAX_CHECKPOINTS],
    branches: Log<{ size_of::<[u64; 4]>() * MAX_BRANCHES }>,
    /// The real variables that the run has read: a name, `=` and the value if it has one, and NUL.
    pub(crate) variables: Log<{ 4 << 20 }>,
    landmarks: Log<{ 64 << 20 }>,
    blocks: Log<{ 256 << 20 }>,
    pub(crate) trace: Log<MAX_TRACE_BYTES>,
    pub(crate) tape: Log<MAX_TAPE_BYTES>,
    pub(crate) steps: Log<{ 512 << 20 }>,
}

impl Shared {
    /// Readies the board for a run.
    pub(crate) fn prepare(&self, plan: &Plan, Draws { seed, branches, faults }: &Draws) {
        let settings = &plan.settings;
        self.tape.clear();
        plan.replay.iter().for_each(|replay| self.tape.push(&replay.tape));
        self.permitted.clear();
        faults.iter().flatten().for_each(|permit| self.permitted.push(&permit.to_bytes()));
        self.branches.clear();
        branches.iter().for_each(|&branch| self.branches.push_words(draws::to_words(branch)));
        self.post(Order {
            seed: *seed,
            salt: crc32fast::hash(plan.identity.name.as_bytes()).into(),
            conditions: plan.conditions,
            cores: plan.cores,
            watchdog: if settings.debug { Duration::MAX } else { plan.watchdog },
            // Format 1 has a tape only in `measured`.
            replay: plan.replay.as_ref().is_some_and(|replay| !replay.tape.is_empty()),
            selective: faults.is_some(),
            locates: plan.locates,
            traced: settings.trace.is_some(),
            steps: match settings.break_at {
                Some(step) => Steps::Break(step),
                None if settings.check && !settings.debug => Steps::Log,
                None => Steps::Ignore,
            },
            covers: plan.is_explored,
            horizon: u64::MAX,
            is_trial: false,
            resumes: None,
        });
    }

    /// Clears what the last run left, but for what `order` reads.
    pub(crate) fn post(&self, order: Order) {
        // SAFETY: it is the launcher's turn, and no reference to the order is ever handed out.
        unsafe { self.order.get().write(MaybeUninit::new(order)) };
        self.verdict.store(Verdict::Missing as u8, Relaxed);
        self.panicked.store(false, Relaxed);
        self.gist.clear();
        self.struck.clear();
        self.asked.clear();
        self.stops.clear();
        self.landmarks.clear();
        self.blocks.clear();
        self.variables.clear();
        self.departure[0].store(0, Relaxed);
        self.trace.clear();
        if !order.replay {
            self.tape.clear();
        }
        if order.steps == Steps::Log {
            self.steps.clear();
        }
    }

    pub(crate) fn make_trial(&self, resumes: Option<usize>, stops: &[u64]) {
        self.post(Order { covers: false, is_trial: true, resumes, ..self.order() });
        stops.iter().for_each(|&id| self.stops.push_words([id]));
    }

    /// The logs of which a trial needs the beginning too.
    pub(crate) fn course(&self) -> [&[u8]; 3] {
        [self.asked.bytes(), self.struck.bytes(), self.tape.bytes()]
    }

    /// Where the run is, unless its course has outgrown the logs.
    pub(crate) fn place(&self, moment: Moment) -> Option<Place> {
        let is_whole = self.asked.is_whole() && self.struck.is_whole();
        is_whole.then(|| Place { moment, lengths: self.course().map(<[u8]>::len) })
    }

    /// Puts back what `course` had at a place.
    pub(crate) fn restore(&self, Place { lengths, .. }: Place, course: &[Vec<u8>; 3]) {
        self.asked.push(&course[0][..lengths[0]]);
        self.struck.push(&course[1][..lengths[1]]);
        self.tape.push(&course[2][..lengths[2]]);
    }

    pub(crate) fn is_stop(&self, fault: u64) -> bool {
        self.stops.words().any(|[id]| id == fault)
    }

    pub(crate) fn ask(&self, fault: u64) {
        self.asked.push_words([fault]);
    }

    pub(crate) fn asked(&self) -> impl Iterator<Item = u64> {
        self.asked.words().map(|[id]| id)
    }

    pub(crate) fn order(&self) -> Order {
        // SAFETY: `prepare` has posted one before the launcher asks, or makes a child that does.
        unsafe { self.order.get().read().assume_init() }
    }

    /// What it was readied with.
    pub(crate) fn draws(&self) -> Draws {
        let Order { seed, selective, .. } = self.order();
        let faults = selective.then(|| self.permits().iter().map(Permit::from_bytes).collect());
        Draws { seed, branches: self.branches().collect(), faults }
    }

    pub(crate) fn permits(&self) -> &[[u8; Permit::BYTES]] {
        self.permitted.bytes().as_chunks().0
    }

    fn branches(&self) -> impl Iterator<Item = Branch> {
        self.branches.words().map(draws::from_words)
    }

    pub(crate) fn branch(&self, index: usize) -> Option<Branch> {
        let words = self.branches.bytes().as_chunks().0.as_chunks::<4>().0.get(index)?;
        Some(draws::from_words(words.map(u64::from_ne_bytes)))
    }

    pub(crate) fn reach(&self, landmark: u64, at: Moment) {
        self.landmarks.push_words([landmark, at.time.as_nanos(), at.ticks]);
    }

    /// Each that the run has reached, and when it first did.
    pub(crate) fn landmarks(&self) -> BTreeMap<u64, Moment> {
        let mut first = BTreeMap::new();
        for [landmark, nanos, ticks] in self.landmarks.words() {
            first.entry(landmark).or_insert(Moment { time: Time::from_nanos(nanos), ticks });
        }
        first
    }

    pub(crate) fn cover(&self, block: usize, at: Moment) {
        self.blocks.push_words([block as u64, at.time.as_nanos(), at.ticks]);
    }

    /// Those that the run has reached, by the nanoseconds and the ticks of when it first did.
    pub(crate) fn blocks(&self) -> Blocks {
        let mut all = Blocks::new();
        for [block, nanos, ticks] in self.blocks.words() {
            match all.last_mut().filter(|(at, _)| *at == (nanos, ticks)) {
                Some((_, blocks)) => blocks.push(block),
                None => all.push(((nanos, ticks), vec![block])),
            }
        }
        all
    }

    pub(crate) fn verdict(&self) -> Verdict {
        use Verdict::*;
        let stored = self.verdict.load(Relaxed);
        let verdicts = [Passed, Failed, Stopped, Differed];
        verdicts.into_iter().find(|&verdict| verdict as u8 == stored).unwrap_or(Missing)
    }

    /// Gives a verdict and its reason, unless there is one. Allocates nothing.
    pub(crate) fn conclude(&self, verdict: Verdict, reason: fmt::Arguments) {
        if self.verdict() == Verdict::Missing {
            self.reason.clear();
            self.elaborate(reason);
            self.verdict.store(verdict as u8, Relaxed);
        }
    }

    /// Adds to the reason, as far as there is room.
    pub(crate) fn elaborate(&self, detail: fmt::Arguments) {
        let _ = fmt::write(&mut &self.reason, detail);
    }

    pub(crate) fn reason(&self) -> String {
        String::from_utf8_lossy(self.reason.bytes()).into_owned()
    }
}

/// Up to `N` bytes that are only ever appended to.
#[repr(C)]
pub(crate) struct Log<const N: usize> {
    len: AtomicUsize,
    overflowed: AtomicBool,
    bytes: UnsafeCell<[u8; N]>,
}

impl<const N: usize> Log<N> {
    /// Appends as much as fits.
    pub(crate) fn push(&self, bytes: &[u8]) {
        let len = self.bytes().len();
        let fitting = bytes.len().min(N - len);
        // SAFETY: the range is within the array, and past any slice that has been handed out.
        unsafe { self.start().add(len).copy_from_nonoverlapping(bytes.as_ptr(), fitting) };
        self.len.store(len + fitting, Relaxed);
        if fitting < bytes.len() {
            self.overflowed.store(true, Relaxed);
        }
    }

    pub(crate) fn bytes(&self) -> &[u8] {
        // SAFETY: the range is within the array, and is rewritten only in a later turn.
        unsafe { slice::from_raw_parts(self.start(), self.len.load(Relaxed).min(N)) }
    }

    fn push_words<const W: usize>(&self, words: [u64; W]) {
        self.push(words.map(u64::to_ne_bytes).as_flattened());
    }

    fn words<const W: usize>(&self) -> impl Iterator<Item = [u64; W]> {
        let (groups, _) = self.bytes().as_chunks().0.as_chunks::<W>();
        groups.iter().map(|group| group.map(u64::from_ne_bytes))
    }

    pub(crate) fn is_whole(&self) -> bool {
        !self.overflowed.load(Relaxed)
    }

    pub(crate) fn clear(&self) {
        self.len.store(0, Relaxed);
        self.overflowed.store(false, Relaxed);
    }

    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }
}

impl<const N: usize> fmt::Write for &Log<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// The launcher's mapping of a board.
pub(crate) struct Board(MmapRaw);

impl Board {
    /// A new board, and the file by which a server attaches to it.
    pub(crate) fn new() -> io::Result<(Self, File)> {
        let file = memory_file()?;
        file.set_len(size_of::<Shared>() as u64)?;
        let mapping = MmapRaw::map_raw(&file)?;
        // One job's board must not move the mappings of the next job's server.
        let _ = mapping.advise(Advice::DontFork);
        Ok((Self(mapping), file))
    }

    /// Maps a board for the rest of this process's life.
    pub(crate) fn attach(file: File) -> io::Result<&'static Shared> {
        let mapping = MmapRaw::map_raw(&file)?;
        // A core dump would otherwise fill in every unused page.
        let _ = mapping.advise(Advice::DontDump);
        Ok(Box::leak(Box::new(Self(mapping))))
    }
}

impl Deref for Board {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        // SAFETY: the mapping lasts as long as `self`, and its bytes are a valid `Shared`.
        unsafe { &*self.0.as_ptr().cast() }
    }
}

/// An empty file that lives in memory and has no name.
pub(crate) fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"sim", MemfdFlags::CLOEXEC)?.into())
}
