use std::net::{TcpListener, TcpStream};

use sim_cli_tests::Project;

#[test]
fn it_writes_a_profile_that_a_run_can_load() {
    let project = Project::new("calibrated");
    let calibration = project.sim(&["calibrate"]);
    let listener = TcpListener::bind("127.0.0.1:0");
    if listener.and_then(|it| TcpStream::connect(it.local_addr()?)).is_err() {
        calibration.exits(2).says("cannot measure sockets on loopback");
        return;
    }
    calibration.succeeds().says("[9/9]").says("loopback_latency_ns = ");

    let test = r#"#[sim::test(seeds = 1, profile = "sim-profile.toml")] async fn loaded() {}"#;
    project.file("src/lib.rs", test).sim(&["test", "--lib"]).succeeds().says("1 passed");
}

#[test]
fn a_folder_that_is_not_there_is_refused_before_measuring() {
    let project = Project::empty("uncalibrated");
    let refusal = project.sim(&["calibrate", "--output", "no/such/profile.toml"]);
    refusal.exits(2).says("cannot write `no/such/profile.toml`").never_says("Measuring");
}
