//! Builds `c/linux.c` twice, with the C compiler that Rust links with.

use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=c/linux.c");
    let out = std::env::var("OUT_DIR").unwrap();
    for (name, flag) in [("dynamic", "-pie"), ("static", "-static")] {
        let mut cc = Command::new("cc");
        cc.args([
            "-O1",
            "-w",
            "-pthread",
            "-fPIE",
            flag,
            "c/linux.c",
            "-o",
            &format!("{out}/{name}"),
        ]);
        assert!(cc.status().unwrap().success(), "{cc:?} failed");
    }
}
