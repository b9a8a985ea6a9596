//! Runs unmodified tokio services in a deterministic simulation.
