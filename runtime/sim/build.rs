//! Sets `cfg(supported)` where the simulator runs. The manifest and `#[sim::test]` ask the same.

fn main() {
    let is =
        |key, value| std::env::var(format!("CARGO_CFG_TARGET_{key}")).is_ok_and(|it| it == value);
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(supported)");
    if is("OS", "linux") && is("ENV", "gnu") && is("POINTER_WIDTH", "64") {
        println!("cargo::rustc-cfg=supported");
    }
}
