//! The simulation of last resort, for real threads that use a simulated runtime.
//!
//! Under `cargo sim`, a plain `#[test]` may build a tokio runtime with no simulation around it.
//! Its thread then joins this one as a thread of the `test` host, until it exits. All the tests
//! of the process share it, in whatever order they arrive, so it makes no promise of replay.

use std::cell::OnceCell;
use std::sync::OnceLock;
use std::time::Duration;

use crate::context::{self, Company, Sim, try_sim};
use crate::fiber::{Fiber, Guest};
use crate::inbox::{self, Adopted, Inbox, Message, SimId};
use crate::task::Spawn;
use crate::world::World;
use crate::{Cause, Config, End, Failure, HostId, outside, thread};

const CORES: usize = 8;

struct Ambient(&'static Sim, SimId);

// SAFETY: a guest uses the simulation only while it holds the baton.
unsafe impl Sync for Ambient {}
// SAFETY: as above.
unsafe impl Send for Ambient {}

static AMBIENT: OnceLock<Ambient> = OnceLock::new();

/// Leaves the simulation when the real thread exits.
struct Stay(Guest);

impl Drop for Stay {
    fn drop(&mut self) {
        thread::run_exit_hooks();
        context::set(None);
        self.0.leave();
    }
}

thread_local! {
    static STAY: OnceCell<Stay> = const { OnceCell::new() };
}

/// Makes the calling real thread a simulated one for the rest of its life. Does nothing inside
/// a simulation, or on a thread that has joined before.
pub fn join() {
    if crate::inside() || STAY.try_with(|stay| stay.get().is_some()) != Ok(false) {
        return;
    }
    static START: std::sync::Once = std::sync::Once::new();
    START.call_once(start);
    let &Ambient(sim, id) = AMBIENT.wait();
    let (fiber, guest) = Fiber::adopt();
    inbox::post(|other| other == id, Message::Adopt(Adopted(fiber)));
    guest.await_turn();
    STAY.with(|stay| _ = stay.set(Stay(guest)));
    context::set(Some(sim));
}

/// Whether the caller is in the ambient simulation. Works anywhere.
pub fn is_current() -> bool {
    try_sim().is_some_and(Sim::is_ambient)
}

fn start() {
    let serve = || {
        let config = Config { cores: CORES, time_limit: Duration::MAX, ..Config::default() };
        crate::run::run_with(config, Company::Ambient, Inbox::open(), Spawn::new(), || {
            let sim = context::sim();
            outside(|| AMBIENT.get_or_init(|| Ambient(sim, sim.id)));
            std::future::pending::<()>()
        });
    };
    let thread = std::thread::Builder::new().name("sim".into()).spawn(serve);
    thread.expect("could not start the simulation's thread");
}

pub(crate) fn exit_process(failure: &Failure) -> ! {
    outside(|| match failure.cause {
        Cause::Ended(End::Exit(code)) => std::process::exit(code),
        _ => {
            use std::io::Write;
            // Not `eprintln!`, which the test that started this thread may be capturing.
            let _ = writeln!(std::io::stderr(), "{failure}");
            std::process::exit(101)
        }
    })
}

impl Sim {
    #[inline]
    pub(crate) fn is_ambient(&self) -> bool {
        self.company == Company::Ambient
    }
}

impl World {
    pub(crate) fn adopt(&mut self, guest: Fiber) {
        let key = self.add_thread_on(HostId::TEST, guest, true);
        self.threads[key].is_guest = true;
        self.make_ready(key);
    }

    /// With no guest left, what they left running should not race through time.
    #[inline]
    pub(crate) fn is_deserted(&self, sim: &Sim) -> bool {
        let is_guest = |&key| self.threads[key].is_guest;
        sim.is_ambient() && !self.hosts[HostId::TEST].threads.iter().any(is_guest)
    }
}
