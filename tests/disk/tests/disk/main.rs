//! Hosts' files and disks, through the calls that programs make.

mod c_library;
mod durability;
mod engines;
mod faults;
mod files;
mod folders;
mod inotify;
mod layer;
mod losses;
mod mappings;
mod name_space;
mod own_files;
mod paths;
mod permissions;
mod real_files;
mod timing;
