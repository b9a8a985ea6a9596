//! The simulated disk, through the calls that programs make.

mod c_library;
mod durability;
mod engines;
mod faults;
mod files;
mod folders;
mod like_linux;
mod paths;
mod timing;
