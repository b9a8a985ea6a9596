//! Stacks, thread-local blocks and the heap.

#[cfg(target_arch = "x86_64")]
pub(crate) mod code;
pub(crate) mod exit_hooks;
pub(crate) mod fiber;
pub mod heap;
pub(crate) mod mapping;
mod pages;
