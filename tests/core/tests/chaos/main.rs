//! Faults that the seed draws, and the strategies of the scheduler.

mod schedules;
