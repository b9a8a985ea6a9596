//! The test attributes of the async-sim simulator.
