//! The C library's API on the async-sim simulator.
