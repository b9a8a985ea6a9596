//! The runtime: its API from `sim-tokio`, and the private parts that the rest of tokio calls.

pub(crate) mod context;
pub(crate) mod coop;

cfg_io_driver_impl! {
    pub(crate) mod io;
}

cfg_rt! {
    pub use sim_tokio::runtime::{
        is_rt_shutdown_err, worker_index, Builder, EnterGuard, Handle, Id, LocalOptions,
        LocalRuntime, Runtime, RuntimeFlavor, RuntimeMetrics, TryCurrentError,
    };
    #[cfg(tokio_unstable)]
    pub use sim_tokio::runtime::{RngSeed, TaskMeta, UnhandledPanic};

    pub(crate) use sim_tokio::task::{spawn_blocking, spawn_mandatory_blocking};

    pub(crate) mod task {
        pub use sim_tokio::task::{id, try_id, AbortHandle, Id, JoinError, JoinHandle};

        #[derive(Clone, Copy)]
        pub(crate) struct SpawnLocation(pub(crate) &'static std::panic::Location<'static>);

        impl SpawnLocation {
            #[track_caller]
            pub(crate) fn capture() -> Self {
                Self(std::panic::Location::caller())
            }
        }
    }
}

pub(crate) mod scheduler {
    pub(crate) use sim_tokio::runtime::Handle;
    pub(crate) use sim_tokio::task::block_in_place;
}

pub(crate) mod park {
    use std::convert::Infallible;

    pub(crate) struct CachedParkThread;

    impl CachedParkThread {
        pub(crate) fn new() -> Self {
            Self
        }

        pub(crate) fn waker(&self) -> Result<std::task::Waker, Infallible> {
            Ok(sim_tokio::park::unparker())
        }

        pub(crate) fn park(&mut self) {
            std::thread::park();
        }

        pub(crate) fn block_on<F>(&mut self, future: F) -> Result<F::Output, Infallible>
        where
            F: std::future::Future,
        {
            Ok(sim_tokio::park::block_on("a channel or lock of tokio", future))
        }
    }
}

/// The driver that `process` names. There is none.
pub(crate) mod signal {
    pub(crate) enum Handle {}
}
