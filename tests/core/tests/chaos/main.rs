//! Faults that the seed draws, shrinking them, and the strategies of the scheduler.

mod ambushes;
mod faults;
mod schedules;
mod shrinking;
