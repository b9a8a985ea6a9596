//! Runs cargo with tokio replaced by the async-sim simulator.

fn main() {}
