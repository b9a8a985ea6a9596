pub use sim_tokio::task::{LocalEnterGuard, LocalSet, spawn_local};
