pub use sim_tokio::task::Builder;
