//! Stacks, thread-local blocks and the heap.

pub(crate) mod exit_hooks;
pub(crate) mod fiber;
pub mod heap;
mod mapping;
