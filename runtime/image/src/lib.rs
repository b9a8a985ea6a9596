//! Copies of the running executable, so that each boot of a host has statics of its own.
//!
//! An [`Image`] is the original executable or a copy of it at another address. Code reaches
//! statics relative to itself, so the copy's code has the copy's statics. Heap, stacks and shared
//! libraries are common to all, and thread-locals lie at the same offsets in each.
//!
//! Each thread belongs to one image, and runs that image's code:
//!
//! - Direct calls never leave an image.
//! - Every pointer to a Rust function in a constant, so every vtable, leads to a thunk that goes on
//!   in the caller's image. A `Box<dyn Future>` made by the test thus runs with the host's statics.
//! - [`Image::adopt`] moves the bare function pointers that a closure has captured.
//!
//! What must stay one for all images is a [`Single`] if it is ours, and otherwise in `common.rs`.
//!
//! A copy is never unmapped or reused, for a `&'static` may outlive the boot that made it.
//!
//! Users build this crate without optimisation, and some of its loops run over every symbol or
//! relocation. Those are written on indices and raw pointers.

mod arena;
mod common;
mod debugger;
#[cfg(target_arch = "x86_64")]
mod detours;
mod elf;
mod error;
mod functions;
mod image;
mod instrumented;
mod jump;
mod load;
mod objects;
mod template;
mod weak;
mod written;

pub use arena::{MAX_COPIES, Single, original_address};
#[cfg(target_arch = "x86_64")]
pub use detours::watch_calls;
pub use elf::find_static;
pub use error::Error;
pub use functions::replace_function;
pub use image::{Image, common_address, prepare, write_coverage, written_statics};
pub use instrumented::{Calls, is_instrumented, is_optimised, own_blocks};
pub use objects::{Object, for_each_object};
