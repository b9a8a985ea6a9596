//! Following a panic from where it is raised to whoever ends up with it.
//!
//! `std` catches the panics of threads, and stock tokio those of its tasks, and neither tells
//! anybody. But every panic is raised through the unwinder's door, whatever the panic hook is.

mod payload;
pub(crate) mod threads;

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sim_image::Single;
use sim_kernel::{cpu, is_callable, outside, process};

use crate::real::Symbol;

/// What a panic carries.
pub type Payload = dyn Any + Send;

/// Is told what becomes of one panic, on the thread where it happens.
pub trait Follower: Send {
    /// The panic has been caught.
    fn caught(&mut self, payload: &Payload);
    /// Its payload has been looked at, or raised again, or else it is being dropped.
    fn ended(self: Box<Self>, is_dropped: bool);
}

/// Decides whether to follow the panic that the calling thread is raising.
type Recruit = fn() -> Option<Box<dyn Follower>>;

/// A pointer to a [`Payload`]: that to its value, and that to its vtable.
type Words = [usize; 2];

/// How exceptions of the Rust runtime are marked.
const RUST_CLASS: [u8; 8] = *b"MOZ\0RUST";
/// The end of the name of the function that `catch_unwind` gives an exception to.
const CLEANUP: &str = "___rust_panic_cleanup";
/// The payload comes after the unwinder's header and one word of `std`'s.
const MAX_OFFSET: usize = 10;

struct Following {
    recruit: Recruit,
    sees_catches: bool,
}

static FOLLOWING: Single<OnceLock<Following>> = Single::new(OnceLock::new());

/// Where an exception holds its payload, in words.
static OFFSET: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));

thread_local! {
    static SOUGHT: Cell<Option<Words>> = const { Cell::new(None) };
    static FOUND_AT: Cell<Option<usize>> = const { Cell::new(None) };
    /// The innermost exception that is followed and has not been caught, and its payload's address.
    static IN_FLIGHT: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
    static OUTER: ManuallyDrop<RefCell<Vec<(usize, usize)>>> = ManuallyDrop::default();
}

/// From now on, looks at every panic in a simulation, and asks `recruit` about it.
pub fn follow(recruit: Recruit) {
    if cfg!(panic = "abort") {
        return;
    }
    // The layout of an exception is private to `std`, so a known payload is looked for in one.
    let known: Box<Payload> = Box::new(0u8);
    // SAFETY: a pointer to a trait object is two words.
    SOUGHT.set(Some(unsafe { std::mem::transmute::<*const Payload, Words>(&*known) }));
    drop(catch_unwind(AssertUnwindSafe(|| resume_unwind(known))));
    let offset = FOUND_AT.take().expect("this version of Rust raises panics in an unknown way");
    // Only `malloc` has a door, so another allocator frees an exception unseen.
    let is_unseen = IN_FLIGHT.take().0 != 0;
    OFFSET.store(offset, Relaxed);
    // SAFETY: ours does the same, and `std`'s is entered only to catch a panic.
    let sees_catches =
        !is_unseen || unsafe { sim_image::replace_function(CLEANUP, cleanup as *const ()) };
    FOLLOWING.get_or_init(|| Following { recruit, sees_catches });
}

/// Takes the payload out of an exception that has been caught. The exception is leaked, since only
/// `std` knows its size.
#[expect(improper_ctypes_definitions, reason = "this is the signature of `std`'s")]
unsafe extern "C" fn cleanup(exception: *mut usize) -> *mut Payload {
    // SAFETY: every exception starts with its class, and `follow` has found where Rust's hold this.
    unsafe {
        if exception.cast::<[u8; 8]>().read() != RUST_CLASS {
            std::process::abort();
        }
        freeing(exception.addr());
        exception.add(OFFSET.load(Relaxed)).cast::<*mut Payload>().read()
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn _Unwind_RaiseException(exception: *mut usize) -> c_int {
    type Real = unsafe extern "C-unwind" fn(*mut usize) -> c_int;
    static REAL: Symbol = Symbol::new("_Unwind_RaiseException\0");
    // SAFETY: every exception starts with its class, and Rust's hold their payload after the
    // header. The real function has this signature, and the caller meant to call it.
    unsafe {
        let words_at = |offset| exception.add(offset).cast::<Words>();
        if let Some(sought) = SOUGHT.take() {
            IN_FLIGHT.set((exception.addr(), 0));
            FOUND_AT.set((0..=MAX_OFFSET).find(|&offset| words_at(offset).read() == sought));
        } else if let Some(following) = FOLLOWING.get()
            && is_callable()
            && exception.cast::<[u8; 8]>().read() == RUST_CLASS
        {
            let words = &mut *words_at(OFFSET.load(Relaxed));
            cpu::uncharged(|| raised(exception, words, following));
        }
        std::mem::transmute::<*mut c_void, Real>(REAL.address())(exception)
    }
}

/// # Safety
/// `words` are the payload of `exception`, which the caller is about to raise.
unsafe fn raised(exception: *mut usize, words: &mut Words, following: &Following) {
    payload::release(words);
    if process::is_dead() {
        return;
    }
    // SAFETY: as the caller promises.
    let value = unsafe { &*std::mem::transmute::<Words, *const Payload>(*words) };
    sim_kernel::note_panic(value);
    // SAFETY: as the caller promises.
    unsafe { threads::raised(exception, value) };
    if let Some(follower) = (following.recruit)() {
        if !following.sees_catches {
            let why = "a task panicked, and who catches that cannot be seen in a stripped \
                       executable with an allocator of its own; keep its symbols";
            return sim_kernel::fail(why.to_owned());
        }
        // SAFETY: as the caller promises.
        unsafe { payload::watch(words, follower) };
        let outer = IN_FLIGHT.replace((exception.addr(), words[0]));
        if outer.0 != 0 {
            outside(|| OUTER.with(|all| all.borrow_mut().push(outer)));
        }
    }
}

/// To be called for every block that is about to be freed. Catching an exception frees it.
#[inline]
pub(crate) fn freeing(block: usize) {
    if block == IN_FLIGHT.get().0 && block != 0 {
        caught();
    }
}

#[cold]
fn caught() {
    let outer = OUTER.with(|all| all.borrow_mut().pop());
    let (_, value) = IN_FLIGHT.replace(outer.unwrap_or_default());
    if is_callable() {
        // SAFETY: the catcher has only just taken the payload out of the exception.
        cpu::uncharged(|| unsafe { payload::caught(value) });
    }
}
