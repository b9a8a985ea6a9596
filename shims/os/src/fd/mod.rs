//! File descriptors: the table that numbers them, and what every kind of them has in common.
//!
//! A number in the table refers to an [`OpenFile`], which duplicates share. An open file holds the
//! status flags and a [`Description`]: the socket, pipe or file itself. Descriptions are called
//! with nothing borrowed, so they may block.

mod description;
mod kept;
mod lines;
mod poll;
mod readiness;
mod table;

pub use description::{Closing, Description, Held, OpenFile, Status};
pub use kept::{FIRST, close_kept, is_kept, successor};
pub use poll::{PollEntry, poll};
pub use readiness::{Readiness, Ready, Wait, WatchKey};
pub use table::{
    Table, close, close_on_exec, duplicate, duplicate_onto, get, is_own, is_served, is_simulated,
    open, set_close_on_exec,
};

pub(crate) use table::insert;

pub use crate::errno::{Errno, Restart, Result};
