//! Events, clock, executor, threads and hosts of the async-sim simulator.
