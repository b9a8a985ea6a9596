//! Following a panic from where it is raised to where its payload is dropped.
//!
//! Stock tokio catches the panics of its tasks and tells nobody. But raising one goes through the
//! unwinder, catching it frees the exception, and dropping the payload frees that, so all three
//! come through a door. With an allocator other than `malloc` the last two are never seen.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, OnceLock};

use sim_image::Single;
use sim_kernel::process::Life;
use sim_kernel::{cpu, is_callable, outside};

use crate::real::Symbol;

/// What a panic carries.
pub type Payload = dyn Any + Send;

/// Is told what becomes of one panic, on the thread where it happens.
pub trait Follower: Send {
    /// The panic has been caught.
    fn caught(&mut self, payload: &Payload);
    /// Its payload has been dropped, or raised again.
    fn ended(self: Box<Self>);
}

/// Decides whether to follow the panic that the calling thread is raising.
type Recruit = fn() -> Option<Box<dyn Follower>>;

/// A pointer to a [`Payload`], as two words.
type Words = [usize; 2];

/// How exceptions of the Rust runtime are marked.
const RUST_CLASS: [u8; 8] = *b"MOZ\0RUST";
/// The payload comes after the unwinder's header and one word of `std`'s.
const MAX_OFFSET: usize = 10;

/// With the offset, in words, at which an exception holds its payload.
static FOLLOWING: Single<OnceLock<(Recruit, usize)>> = Single::new(OnceLock::new());
static TRAILS: Single<Mutex<Vec<Trail>>> = Single::new(Mutex::new(Vec::new()));
static ANY_TRAILS: Single<AtomicBool> = Single::new(AtomicBool::new(false));

thread_local! {
    static SOUGHT: Cell<Option<Words>> = const { Cell::new(None) };
    static FOUND_AT: Cell<Option<usize>> = const { Cell::new(None) };
}

struct Trail {
    /// `None` once it has been caught.
    exception: Option<usize>,
    payload: *const Payload,
    life: Life,
    follower: Box<dyn Follower>,
}

// SAFETY: the payload is `Send`, and is only looked at by the thread that catches it.
unsafe impl Send for Trail {}

/// From now on, asks `recruit` at every panic in a simulation.
pub fn follow(recruit: Recruit) {
    if cfg!(panic = "abort") {
        return;
    }
    // The layout of an exception is private to `std`, so a known payload is looked for in one.
    let known: Box<Payload> = Box::new(0u8);
    // SAFETY: a pointer to a trait object is two words.
    SOUGHT.set(Some(unsafe { std::mem::transmute::<*const Payload, Words>(&*known) }));
    drop(catch_unwind(AssertUnwindSafe(|| resume_unwind(known))));
    if let Some(offset) = FOUND_AT.take() {
        FOLLOWING.get_or_init(|| (recruit, offset));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut usize) -> c_int {
    type Real = unsafe extern "C-unwind" fn(*mut usize) -> c_int;
    static REAL: Symbol = Symbol::new("_Unwind_RaiseException\0");
    // SAFETY: every exception starts with its class, and Rust's hold their payload after the
    // header. The real function has this signature, and the caller meant to call it.
    unsafe {
        let words_at = |offset| exception.add(offset).cast::<Words>().read();
        if let Some(sought) = SOUGHT.take() {
            FOUND_AT.set((0..=MAX_OFFSET).find(|&offset| words_at(offset) == sought));
        } else if let Some(&(recruit, offset)) = FOLLOWING.get()
            && is_callable()
            && exception.cast::<[u8; 8]>().read() == RUST_CLASS
        {
            let payload = &*std::mem::transmute::<Words, *const Payload>(words_at(offset));
            cpu::uncharged(|| raised(exception.addr(), payload, recruit));
        }
        std::mem::transmute::<*mut c_void, Real>(REAL.address())(exception)
    }
}

fn raised(exception: usize, payload: &Payload, recruit: Recruit) {
    // One of no size has no allocation to be freed.
    if size_of_val(payload) == 0 {
        return;
    }
    let payload = std::ptr::from_ref(payload);
    freeing(payload.addr());
    let Some(follower) = recruit() else { return };
    let trail = Trail { exception: Some(exception), payload, life: Life::current(), follower };
    edit(|trails| {
        trails.retain(|trail| !trail.life.is_of_a_past_run());
        trails.push(trail);
    });
}

/// To be called for every block that is about to be freed.
#[inline]
pub(crate) fn freeing(block: usize) {
    if ANY_TRAILS.load(Relaxed) && is_callable() {
        advance_trail(block);
    }
}

#[cold]
fn advance_trail(block: usize) {
    let found = edit(|trails| {
        let next_step = |trail: &Trail| trail.exception.unwrap_or(trail.payload.addr());
        Some(trails.swap_remove(trails.iter().position(|trail| next_step(trail) == block)?))
    });
    let Some(mut trail) = found else { return };
    cpu::uncharged(|| {
        if trail.exception.take().is_none() {
            return trail.follower.ended();
        }
        // SAFETY: the catcher has only just taken the payload out of the exception.
        trail.follower.caught(unsafe { &*trail.payload });
        edit(|trails| trails.push(trail));
    });
}

fn edit<R>(edit: impl FnOnce(&mut Vec<Trail>) -> R) -> R {
    outside(|| {
        let mut trails = TRAILS.lock().unwrap();
        let result = edit(&mut trails);
        ANY_TRAILS.store(!trails.is_empty(), Relaxed);
        result
    })
}
