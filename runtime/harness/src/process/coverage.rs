//! Saves the counters of `-C instrument-coverage`, which LLVM's runtime would do at `exit`.

use std::arch::global_asm;
use std::ffi::c_int;

// The runtime is linked only into instrumented binaries, and stable Rust has no weak imports.
global_asm!(
    ".weak __llvm_profile_write_file",
    ".pushsection .data.rel.ro.sim_coverage_writer, \"aw\"",
    ".balign 8",
    ".globl sim_coverage_writer",
    ".hidden sim_coverage_writer",
    "sim_coverage_writer: .quad __llvm_profile_write_file",
    ".popsection",
);

unsafe extern "C" {
    safe static sim_coverage_writer: Option<extern "C" fn() -> c_int>;
}

pub(super) fn write() {
    if let Some(write) = sim_coverage_writer {
        sim_image::Image::gather_coverage();
        write();
    }
}
