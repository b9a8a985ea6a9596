//! Seeds, process isolation, replay and reports for the async-sim simulator.
