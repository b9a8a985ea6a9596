//! What the C library knows of the network besides sockets.

mod interfaces;
mod names;
