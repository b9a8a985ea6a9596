//! What a thread runs when it exits, such as the destructors of its thread-locals.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

type Hooks = Vec<Box<dyn FnOnce()>>;

thread_local! {
    /// Never dropped: registering a destructor is what comes here in the first place.
    static AT_EXIT: RefCell<ManuallyDrop<Hooks>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static AFTER_EXIT: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Runs `hook` on the calling thread when it exits, before those registered earlier. A thread
/// that dies while it is blocked runs none.
pub fn at_exit(hook: impl FnOnce() + 'static) {
    let hook = Box::new(hook);
    AT_EXIT.with_borrow_mut(|hooks| hooks.push(hook));
}

/// Runs `hook` after all the calling thread's exit hooks, in place of any given before. Works
/// anywhere and allocates nothing, so an allocator may be the caller.
pub fn after_exit(hook: fn()) {
    AFTER_EXIT.set(Some(hook));
}

/// Runs the calling thread's exit hooks now. It must run none of the user's code afterwards.
pub fn run_exit_hooks() {
    while let Some(hook) = AT_EXIT.with_borrow_mut(|hooks| hooks.pop()) {
        // The panic hook has printed it, and the thread is ending anyway.
        let _ = catch_unwind(AssertUnwindSafe(hook));
    }
    AT_EXIT.with_borrow_mut(|hooks| hooks.shrink_to_fit());
    if let Some(hook) = AFTER_EXIT.take() {
        hook();
        run_exit_hooks();
    }
}
