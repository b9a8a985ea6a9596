//! The tests of `globals`, on jemalloc.

#[path = "globals/main.rs"]
mod globals;

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;
