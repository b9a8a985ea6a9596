//! Failing the run, and recording panics with their host, task and time.

use std::any::Any;
use std::panic::PanicHookInfo;
use std::sync::Once;

use crate::context::{sim, try_sim};
use crate::journal::Mark;
use crate::{Cause, cpu, outside};

/// Fails the run once the caller's step stops, giving `reason` and where the caller is.
pub fn fail(reason: String) {
    cpu::uncharged(|| {
        let mut world = sim().world();
        let host = world.current_host();
        world.mark(&Mark::Alarm { host, text: format_args!("{reason}") });
        let message = format!("{reason}\n  {}", world.whereabouts());
        world.verdict.fail(Cause::Error(message));
    });
}

/// Adds to the panic hook of the caller's image, once. Panics outside a simulation are not affected.
pub(crate) fn install_panic_hook() {
    static PANIC_HOOK: Once = Once::new();
    // A backtrace must neither cost virtual time nor disturb the heap.
    PANIC_HOOK.call_once(|| wrap_hook(|hook, info| cpu::uncharged(|| outside(|| hook(info)))));
}

type Hook = dyn Fn(&PanicHookInfo<'_>) + Send + Sync;

/// Has each panic recorded before the present hook is given to `call`.
fn wrap_hook(call: impl Fn(&Hook, &PanicHookInfo<'_>) + Send + Sync + 'static) {
    // A hook that takes the place of ours drops it, and may exit before anybody else sees a panic.
    let inner = scopeguard::guard(std::panic::take_hook(), |_| rewrap());
    std::panic::set_hook(Box::new(move |info| {
        if cpu::uncharged(|| record(info)) {
            call(&**inner, info);
        }
    }));
}

fn rewrap() {
    if !std::thread::panicking() {
        wrap_hook(|hook, info| hook(info));
    }
}

/// The caller is about to unwind with `payload`, whether or not a hook has seen that.
pub fn note_panic(payload: &(dyn Any + Send)) {
    sim().world().describe_panic(payload);
}

/// Returns whether the panic should be printed. Those of the dead are not.
fn record(info: &PanicHookInfo<'_>) -> bool {
    let Some(mut world) = try_sim().and_then(|sim| sim.world.try_borrow()) else {
        return true;
    };
    if world.is_dead() {
        return false;
    }
    world.read_meter();
    let panic = world.panic(info.payload(), info.location().map(ToString::to_string));
    let (host, place) = (world.current_host(), panic.location.as_deref().unwrap_or("?"));
    world.mark(&Mark::Alarm { host, text: format_args!("panicked at {place}: {}", panic.message) });
    if world.verdict.cause.is_none() {
        world.verdict.first_panic.get_or_insert_with(|| panic.clone());
    }
    *world.in_flight() = Some(panic);
    true
}
