//! Faults that the seed draws, shrinking them, and the strategies of the scheduler.

mod ambushes;
mod branches;
mod faults;
mod schedules;
mod shrinking;
