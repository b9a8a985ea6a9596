//! System calls: the one way into the simulated OS, for linked code and traced programs alike.
//!
//! [`rule`] says of each number whether it is emulated, passed through or refused. A handler reads
//! its arguments from the [`Caller`], acts on a model, and writes the results back. It waits by
//! blocking the simulated thread, so it holds no borrow meanwhile.

mod caller;
mod family;
mod fs;
mod futex;
mod io;
mod ipc;
mod machine;
mod net;
mod poll;
mod process;
mod sigio;
mod signal;
mod table;
mod time;
mod timers;

use libc::c_long;
use sim_kernel::cpu;

pub use caller::{Caller, Detours, Outcome, Stop, Word, real_file_type, unsupported};
pub use fs::{Lookup, are_paths_served, with_file};
pub use net::address::{decode as decode_address, encode as encode_address};
pub use table::{Refusal, Rule, name, rule};

use crate::errno::Errno;

/// Serves one call, on the simulated thread that makes it or stands for its maker.
#[inline]
pub fn serve(caller: Caller<'_>, number: c_long, arguments: [usize; 6]) -> Outcome {
    match rule(number) {
        Rule::Emulated(handler) => cpu::uncharged(|| {
            // A destructor may have any number of sockets to let go of.
            if sim_kernel::process::is_dead()
                && !matches!(number, libc::SYS_close | libc::SYS_epoll_ctl)
            {
                sim_kernel::process::count_call_of_the_dead();
            }
            let _uncounted = crate::process::heap::uncounted();
            if let count @ 1.. = table::descriptors_made(caller, number, &arguments) {
                crate::with(|os| os.processes.owner()).check_descriptors(count)?;
            }
            let outcome = handler(caller, &arguments);
            if outcome == Err(Errno(libc::EPIPE).into())
                && table::raises_sigpipe(number, &arguments)
            {
                crate::signal::raise(libc::SIGPIPE);
            }
            outcome
        }),
        Rule::Passed => Err(Stop::PASS),
        Rule::Refused(Refusal::Absent) => Err(Errno(libc::ENOSYS).into()),
        Rule::Refused(Refusal::Forbidden) => Err(Errno(libc::EPERM).into()),
        Rule::Refused(Refusal::Unsupported) => {
            Err(unsupported(name(number).unwrap_or_default()).into())
        }
    }
}
