//! `cargo sim`, end to end. The ignored tests each compile the simulator anew.

mod calibrate;
mod commands;
mod configured;
mod explore;
mod guided;
mod install;
mod instrumented;
mod lockfile;
mod projects;
mod refusals;
mod versions;
