pub use sim_tokio::task::{spawn_local, LocalEnterGuard, LocalSet};
