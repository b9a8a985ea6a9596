//! Recording panics with their host, task and time.

use std::any::Any;
use std::panic::PanicHookInfo;
use std::sync::Once;

use super::{Cause, Panic};
use crate::context::try_sim;
use crate::task::TaskId;
use crate::trace::Mark;
use crate::world::World;
use crate::{cpu, outside};

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> Option<&str> {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied())
}

/// Adds to the process's panic hook, once. Panics outside a simulation are not affected.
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
    if !world.hosts[world.current_host()].up {
        return false;
    }
    world.read_meter();
    let panic = world.panic(info.payload(), info.location().map(ToString::to_string));
    let (host, place) = (world.current_host(), panic.location.as_deref().unwrap_or("?"));
    world.mark(&Mark::Alarm { host, text: format_args!("panicked at {place}: {}", panic.message) });
    if !world.verdict.has_failed() {
        world.verdict.first_panic.get_or_insert_with(|| panic.clone());
    }
    world.verdict.in_flight = Some(panic);
    true
}

impl World {
    fn panic(&self, payload: &(dyn Any + Send), location: Option<String>) -> Box<Panic> {
        let message = panic_message(payload).unwrap_or("a value that is not text").to_owned();
        Box::new(Panic { message, location, at: self.whereabouts() })
    }

    /// What the hook saw of the panic that was just caught. It sees nothing of `resume_unwind`,
    /// or if the user has replaced it.
    pub(crate) fn describe_panic(&mut self, payload: &(dyn Any + Send)) -> Box<Panic> {
        let caught = self.panic(payload, None);
        let seen = self.verdict.in_flight.take().filter(|seen| seen.message == caught.message);
        seen.unwrap_or(caught)
    }

    pub(crate) fn task_panicked(
        &mut self,
        task: TaskId,
        payload: &(dyn Any + Send),
        lenient: bool,
    ) {
        let process = self.hosts.process(self.current_host());
        if !lenient && self.hosts.is_alive(process) {
            let panic = self.describe_panic(payload);
            self.verdict.uncollected.push((task, process, panic));
        }
    }

    pub(crate) fn panic_went_uncollected(&mut self, task: TaskId) {
        if let Some((process, panic)) = self.verdict.take_uncollected(task) {
            self.fail_process(process, 101, Cause::Panic(panic));
        }
    }
}
