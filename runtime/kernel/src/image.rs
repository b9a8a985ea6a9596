//! Which copy of the executable a process runs in, and so which statics it has.

use std::ffi::CString;

use sim_image::Image;

use crate::context::{Sim, sim};
use crate::{Cause, HostId, Statics, alarm, cpu, outside};

const ADVICE: &str = "with `#[sim::test(statics = \"shared\")]` all hosts use the test's statics, \
                      and need no copy of the executable";

/// Whether the hosts of this run have statics of their own.
pub fn statics() -> Statics {
    sim().statics
}

/// Adds to what `std::env::args` gives on the host, after its name, from its next start on.
pub fn add_arguments(host: HostId, arguments: Vec<CString>) {
    sim().world().host_mut(host).arguments.extend(arguments);
}

/// What `std::env::args` gives on the host.
pub fn arguments(host: HostId) -> Vec<CString> {
    let world = sim().world();
    let host = &world.hosts()[host];
    [&[CString::new(&*host.name).unwrap_or_default()], &host.arguments[..]].concat()
}

/// Makes the bare function pointers in `value` lead to the code of the host's process.
pub fn adopt<T>(host: HostId, value: &mut T) {
    let sim = sim();
    if sim.statics == Statics::Private {
        cpu::uncharged(|| of(sim, host).adopt(value));
    }
}

/// That of the host's process, which is loaded when it is first needed.
#[inline]
pub(crate) fn of(sim: &Sim, host: HostId) -> Image {
    if sim.statics == Statics::Shared || host <= HostId::TEST {
        return Image::ORIGINAL;
    }
    let loaded = sim.world().hosts()[host].process.image;
    loaded.unwrap_or_else(|| load(sim, host))
}

#[cold]
fn load(sim: &Sim, host: HostId) -> Image {
    if !sim.world().hosts()[host].process.alive {
        return Image::ORIGINAL;
    }
    // SAFETY: statics are private only in an isolated run, whose threads take turns.
    let loaded = outside(|| unsafe { Image::load(sim.seed) });
    let mut world = sim.world();
    let image = loaded.unwrap_or_else(|error| {
        let name = &world.hosts()[host].name;
        let message = format!("host {name:?} cannot have statics of its own: {error}\n  {ADVICE}");
        world.verdict.fail(Cause::Error(message));
        Image::ORIGINAL
    });
    let process = &mut world.host_mut(host).process;
    (process.image, process.needs_constructing) = (Some(image), image != Image::ORIGINAL);
    image
}

/// Does what happens before `main`, if the calling thread is the first of its process to run.
#[inline]
pub(crate) fn construct_once(sim: &Sim) {
    if Image::current() == Image::ORIGINAL {
        return;
    }
    let mut world = sim.world();
    let id = world.current_host();
    let host = world.host_mut(id);
    if !std::mem::take(&mut host.process.needs_constructing) {
        return;
    }
    drop(world);
    let arguments = arguments(id);
    cpu::untimed(|| {
        alarm::install_panic_hook();
        (sim.install_probes)();
        // SAFETY: this thread is the copy's first.
        unsafe { Image::current().construct(arguments) };
    });
}

/// The host's process is over, and its destructors have run.
pub(crate) fn retire(sim: &Sim, host: HostId) {
    let image = sim.world().host_mut(host).process.image.take();
    outside(|| image.map(Image::retire));
}
