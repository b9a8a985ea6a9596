//! An instrumented executable's code either counts its work or runs at its natural speed. Runs that
//! need one take turns with those that need the other. Any other executable has some of its calls
//! watched from its first measured run on.

use std::sync::{Condvar, Mutex};

use sim_image::{Calls, Single};

use crate::{Config, Cpu};

struct Code {
    is_muted: bool,
    /// The runs that need it to stay as it is.
    users: usize,
}

static CODE: Single<Mutex<Code>> = Single::new(Mutex::new(Code { is_muted: false, users: 0 }));
static LEFT: Single<Condvar> = Single::new(Condvar::new());

/// Does what the first measured run would, so that processes forked from this one need not each.
pub fn prepare_to_measure() {
    crate::state::stopwatch::leaves_counter();
    #[cfg(target_arch = "x86_64")]
    if !sim_image::is_instrumented() {
        sim_image::watch_calls(crate::preempt::before_watched_call);
    }
}

/// Keeps the code as the run needs it, until the result is dropped. To be called outside it.
pub(crate) fn arrange(config: &Config) -> Option<impl Sized + use<>> {
    const FAILED: &str = "the executable's code cannot be changed";
    let is_muted = config.cpu == Cpu::Measured;
    if is_muted {
        prepare_to_measure();
    }
    if !sim_image::is_instrumented() || !(is_muted || config.cpu == Cpu::Counted) {
        return None;
    }
    let is_other = |code: &mut Code| code.users > 0 && code.is_muted != is_muted;
    let mut code = LEFT.wait_while(CODE.lock().unwrap(), is_other).unwrap();
    if std::mem::replace(&mut code.is_muted, is_muted) != is_muted {
        Calls::get().set_muted(is_muted).expect(FAILED);
        if config.isolated {
            Calls::get().mute_copies().expect(FAILED);
        }
    }
    code.users += 1;
    Some(scopeguard::guard((), |()| {
        CODE.lock().unwrap().users -= 1;
        LEFT.notify_all();
    }))
}
