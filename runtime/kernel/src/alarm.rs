//! Failing the run, and recording panics with their host, task and time.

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
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let previous = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            // A backtrace must neither cost virtual time nor disturb the heap.
            cpu::uncharged(|| {
                if record(info) {
                    outside(|| previous(info));
                }
            });
        }));
    });
}

/// Returns whether the panic should be printed. Those of the dead are not.
fn record(info: &PanicHookInfo<'_>) -> bool {
    let Some(mut world) = try_sim().and_then(|sim| sim.world.try_borrow_mut().ok()) else {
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
    world.verdict.in_flight = Some(panic);
    true
}
