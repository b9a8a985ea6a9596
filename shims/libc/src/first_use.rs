//! Noticing the moment at which a simulated thread first uses another crate's thread-local.
//!
//! A thread-local with a destructor registers it just before its first use, and that comes through
//! a door. This is how a host gets a tokio runtime only when it turns out to need one.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::OnceLock;

use sim_image::Single;

/// Unlike a `fn`, it runs in the caller's image.
type Callback = &'static (dyn Fn() + Sync);

/// Where a thread-local lies, which is the same in every thread.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Offset(usize);

#[derive(Clone, Copy)]
enum State {
    Normal,
    Locating(Option<Offset>),
    /// The callback is running, and may use the thread-local, which then registers once more.
    Calling,
}

thread_local! {
    static STATE: Cell<State> = const { Cell::new(State::Normal) };
}

static WATCHED: Single<OnceLock<(Offset, Callback)>> = Single::new(OnceLock::new());

/// Has every simulated thread call `callback` just before it first uses the thread-local that
/// `touch` uses. The calling thread must not have used it yet.
///
/// Returns false if no such thread-local was seen, or one is being watched already.
pub fn watch(touch: impl FnOnce(), callback: Callback) -> bool {
    STATE.set(State::Locating(None));
    touch();
    let State::Locating(Some(offset)) = STATE.replace(State::Normal) else { return false };
    WATCHED.set((offset, callback)).is_ok()
}

/// Returns whether the destructor of `local` should be registered.
pub(crate) fn announce(local: *mut c_void) -> bool {
    let offset = STATE.with(|ours| Offset(local.addr().wrapping_sub(ours.as_ptr().addr())));
    let watched = WATCHED.get().filter(|(watched, _)| *watched == offset);
    match (STATE.get(), watched) {
        (State::Locating(None), _) => STATE.set(State::Locating(Some(offset))),
        (State::Calling, Some(_)) => return false,
        (State::Normal, Some((_, callback))) if sim_kernel::inside() => {
            STATE.set(State::Calling);
            callback();
            STATE.set(State::Normal);
        }
        _ => {}
    }
    true
}
