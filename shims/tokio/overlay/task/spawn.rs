pub use sim_tokio::task::spawn;
