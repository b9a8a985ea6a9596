//! The functions on files that are more than one system call.

mod arguments;
mod directories;
mod fts;
mod shared;
pub(crate) mod stdio;
mod temporary;
mod walks;
mod wrappers;
