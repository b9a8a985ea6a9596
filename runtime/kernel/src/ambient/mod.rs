//! The simulation of last resort, for real threads that use a simulated runtime.
//!
//! Under `cargo sim`, a plain `#[test]` may build a tokio runtime with no simulation around it.
//! Its thread then joins this one as a *guest*, a thread of the `test` host, until it exits. All
//! the tests of the process share it, in whatever order they arrive, so it makes no promise of
//! replay.
//!
//! Such a test was on the real machine until that moment, and may have left sockets, threads and
//! clock readings there. So this simulation alone is open to the machine: `machine.rs` waits for
//! it, `family.rs` knows which real threads a guest may be waiting for, and `pace.rs` holds the
//! clock back while either could answer.

mod family;
mod machine;
mod pace;
mod service;

use std::cell::OnceCell;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

pub use family::{Relative, expect_guests, expects_guests};
pub use machine::{aside, unwatch, wake_watchers, watch};
pub use service::{DESCENDANT_VARIABLE, PR_IS_TRACED, is_for_a_test, mark_descendants};

use self::family::Visit;
use crate::base::SimId;
use crate::context::{self, Bridge, Sim, try_sim};
use crate::memory::fiber::{Fiber, Guest};
use crate::state::inbox::{self, Adopted, Inbox, Message};
use crate::state::read_clock;
use crate::task::Spawn;
use crate::{Cause, Config, Cpu, End, Failure, HostId, Time, current, host, outside, thread};

const CORES: usize = 8;

struct Ambient {
    sim: &'static Sim,
    id: SimId,
    origin: Origin,
    has_loopback: bool,
}

// SAFETY: a guest uses the simulation only while it holds the baton.
unsafe impl Sync for Ambient {}
// SAFETY: as above.
unsafe impl Send for Ambient {}

static AMBIENT: OnceLock<Ambient> = OnceLock::new();

/// What the machine's clocks showed when the ambient simulation began. Its own go on from there.
#[derive(Clone, Copy, Debug)]
pub struct Origin {
    /// `CLOCK_MONOTONIC`.
    pub uptime: Duration,
    /// `CLOCK_REALTIME`.
    pub date: Duration,
}

/// Leaves the simulation when the real thread exits.
struct Stay {
    guest: Guest,
    visit: Option<Visit>,
}

impl Drop for Stay {
    fn drop(&mut self) {
        thread::run_exit_hooks();
        current::leave();
        // While the loop still waits for this thread, so that it does not count it afterwards.
        self.visit = None;
        self.guest.leave();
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
    let &Ambient { sim, id, .. } = AMBIENT.wait();
    let (fiber, guest) = Fiber::adopt();
    // The thread has read the real clock, and must never see an earlier time.
    pace::jump_to(real_time());
    inbox::post(|other| other == id, Message::Adopt(Adopted(fiber)));
    guest.await_turn();
    STAY.with(|stay| _ = stay.set(Stay { guest, visit: Some(family::visit()) }));
    let own = std::thread::current();
    sim.enter();
    thread::set_name(own.name().unwrap_or_default());
}

/// Whether any thread has joined. Works anywhere.
pub fn has_begun() -> bool {
    AMBIENT.get().is_some()
}

/// Whether the caller is in the ambient simulation. Works anywhere.
#[inline(always)]
pub fn is_current() -> bool {
    matches!(try_sim(), Some(Sim { bridge: Some(_), .. }))
}

/// Whether the caller is in the ambient simulation, and that opens the machine's descriptors in
/// place of simulated ones. It does unless the machine has no loopback interface. Works anywhere.
#[inline(always)]
pub fn is_on_machine() -> bool {
    is_current() && AMBIENT.get().is_some_and(|ambient| ambient.has_loopback)
}

/// Where the clocks started, if the caller is in the ambient simulation. Works anywhere.
#[inline(always)]
pub fn origin() -> Option<Origin> {
    if is_current() { AMBIENT.get().map(|ambient| ambient.origin) } else { None }
}

fn start() {
    let serve = || {
        family::disown();
        let date = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let (origin, has_loopback) = (Origin { uptime: uptime(), date }, has_loopback());
        extern "C" fn leave() {
            current::leave();
        }
        // SAFETY: the handler only writes a thread-local. A forked child has no simulation.
        unsafe { libc::pthread_atfork(None, None, Some(leave)) };
        // `pace.rs` moves the limit on.
        let config = Config {
            cpu: Cpu::Seeded,
            cores: CORES,
            time_limit: Duration::ZERO,
            ..Config::default()
        };
        crate::run::run_with(
            config,
            Some(&Machine),
            Inbox::open(machine::ring),
            Spawn::new(),
            &mut || {
                let sim = context::sim();
                host::allow_panics(HostId::TEST);
                outside(|| {
                    AMBIENT.get_or_init(|| Ambient { sim, id: sim.id, origin, has_loopback })
                });
                Box::pin(std::future::pending())
            },
        );
    };
    let thread = std::thread::Builder::new().name("sim".into()).spawn(serve);
    thread.expect("could not start the simulation's thread");
}

/// Connecting a datagram socket looks for a route, and sends nothing.
fn has_loopback() -> bool {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0));
    socket.and_then(|socket| socket.connect(socket.local_addr()?)).is_ok()
}

fn uptime() -> Duration {
    Duration::from_nanos(read_clock(libc::CLOCK_MONOTONIC))
}

/// The virtual time that it would be if the clock had always kept to the real one.
fn real_time() -> Time {
    Time::ZERO + AMBIENT.get().map_or(Duration::ZERO, |ambient| uptime() - ambient.origin.uptime)
}

struct Machine;

impl Bridge for Machine {
    fn wait(&self, sim: &'static Sim) {
        pace::keep_pace(sim);
    }

    fn fail(&self, failure: &Failure) -> ! {
        outside(|| match failure.cause {
            Cause::Ended(End::Exit(code)) => std::process::exit(code),
            _ => {
                use std::io::Write;
                // Not `eprintln!`, which the test that started this thread may be capturing.
                let _ = writeln!(std::io::stderr(), "{failure}");
                std::process::exit(crate::End::PANIC_CODE)
            }
        })
    }
}
