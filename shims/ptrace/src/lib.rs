//! Linux programs as processes of the async-sim simulator.
//!
//! Each thread of a program is a real process under ptrace, a *tracee*, and a simulated thread that
//! stands for it. That lets the tracee run to its next system call, and serves the call from the
//! table of `sim-os`, blocking as any simulated thread does. So one tracee runs at a time, in the
//! order that the seed picks. Start reading at `run.rs`.

mod invocation;

pub use invocation::{DEFAULT_PATH, Invocation, Spawn, Step};

cfg_select! {
    target_arch = "x86_64" => {
        // A module uses only those above it.
        mod tracee;

        mod console;
        mod load;
        mod space;

        mod machine;

        mod program;

        mod roster;
        mod traced;

        mod procfs;
        mod signals;

        mod calls;

        mod run;

        mod spawn;

        pub use roster::log_calls;
        pub use spawn::fork;
    }
    _ => {
        mod elsewhere;

        pub use elsewhere::{fork, log_calls};
    }
}
