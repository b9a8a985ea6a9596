//! The tests of `globals`, on mimalloc.

#[path = "globals/main.rs"]
mod globals;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
