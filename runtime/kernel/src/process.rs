//! The process that runs on a host, from one start to the next crash.

use crate::base::SimId;
use crate::context::sim;
use crate::state::atomics::Haste;
use crate::state::{Then, inbox};
use crate::{End, HostId, ProcessId, host};

/// A process together with its run, for what is kept in statics and so outlasts both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life {
    sim: SimId,
    process: ProcessId,
}

impl Life {
    /// That of the process on which the caller runs.
    #[inline]
    pub fn current() -> Life {
        let sim = sim();
        let world = sim.world();
        Life { sim: sim.id, process: world.hosts().process(world.current_host()) }
    }

    /// That of the latest process of `host`.
    pub fn of(host: HostId) -> Life {
        Life { sim: sim().id, process: sim().world().hosts().process(host) }
    }

    /// A process of another run counts as alive until that run is over.
    pub fn has_ended(self) -> bool {
        if self.sim == sim().id { !is_alive(self.process) } else { self.is_of_a_past_run() }
    }

    /// Whether its whole run is over. Works anywhere.
    pub fn is_of_a_past_run(self) -> bool {
        !inbox::is_open(self.sim)
    }
}

/// The process that owns what the caller makes. That is the hidden host's in an event and
/// within [`shared`].
#[inline(always)]
#[track_caller]
pub fn current() -> ProcessId {
    sim().world().current_process()
}

/// The process that runs on `host`, if it is up.
#[inline]
pub fn of(host: HostId) -> Option<ProcessId> {
    let world = sim().world();
    world.hosts()[host].process.alive.then(|| world.hosts().process(host))
}

/// Whether the process of `host` has a [main thread](crate::thread::is_main).
pub fn has_main(host: HostId) -> bool {
    sim().world().main_task(host).is_some()
}

/// Whether `process` still runs.
#[inline(always)]
pub fn is_alive(process: ProcessId) -> bool {
    sim().world().hosts().is_alive(process)
}

/// Whether the caller's process has died, and only its destructors are running.
#[inline(always)]
pub fn is_dead() -> bool {
    sim().world().is_dead()
}

/// The caller, whose process [is dead](is_dead), makes a system call. Those return at once, so an
/// event loop would go round for ever. After many, this does not return.
#[cold]
pub fn count_call_of_the_dead() {
    const FOR_A_THREAD: u32 = 1 << 12;
    const FOR_DESTRUCTORS: u32 = 1 << 22;
    let sim = sim();
    let mut world = sim.world();
    let Some(thread) = world.running_thread() else { return };
    thread.atomics.calls_while_dead += 1;
    let most = if thread.atomics.haste == Haste::None { FOR_DESTRUCTORS } else { FOR_A_THREAD };
    let is_spent = thread.atomics.calls_while_dead > most;
    drop(world);
    if is_spent {
        sim.suspend(Then::Block);
    }
}

/// Ends the caller's process. On the `test` host that ends the run.
pub fn exit(code: i32) -> ! {
    end(End::Exit(code))
}

/// Whether the caller has borrowed the state of a [layer](crate::layer).
pub fn is_in_a_layer() -> bool {
    sim().owners.are_lent()
}

/// Whether the caller is a thread that can [`end`] its process and leave the run going.
pub fn can_end_alone() -> bool {
    host::current() > HostId::TEST && !is_in_a_layer()
}

/// Like [`exit`], in any way.
pub fn end(how: End) -> ! {
    if !is_dead() && !std::thread::panicking() {
        let own = host::current();
        sim().world().host_mut(own).process.ending = Some(how);
    }
    host::stop(host::current(), how);
    // Only the dead, and events, come back from that.
    crate::thread::block_on("the process to exit", None, std::future::pending::<()>());
    unreachable!("the wait has no deadline")
}

/// Runs `f` with the test's statics. The threads, tasks and descriptors that it makes belong to no host.
#[track_caller]
pub fn shared<R>(f: impl FnOnce() -> R) -> R {
    let sim = sim();
    let swap = |sharing| {
        sim.world()
            .running_thread()
            .is_some_and(|thread| std::mem::replace(&mut thread.sharing, sharing))
    };
    let _restore = scopeguard::guard(swap(true), |outer| _ = swap(outer));
    sim_image::Image::ORIGINAL.run(f)
}
