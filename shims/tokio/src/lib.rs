//! Tokio's runtime API on the async-sim simulator.
