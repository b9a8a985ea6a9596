use std::net::UdpSocket;
use std::time::Duration;

use sim_tests::rerun::Rerun;

/// Prints the faults so far and a datagram's delay, after 20 s and after 40 s.
#[sim::test(seeds = 1, cpu = "free")]
#[ignore = "run by the test below"]
async fn subject() {
    let chaos = sim::chaos(&[sim::host("a").start()]);
    let (sender, inbox) = (sim::host("b").start(), UdpSocket::bind("0.0.0.0:9").unwrap());
    sim::net::all_links().jitter(Duration::from_millis(10));
    for _ in 0..2 {
        for _ in 0..20 {
            sim::sleep(Duration::from_secs(1)).await;
        }
        println!("struck {:?}", chaos.faults());
        let began = sim::elapsed();
        sender.spawn(async { UdpSocket::bind("0.0.0.0:0").unwrap().send_to(b"x", "test:9") });
        inbox.recv(&mut [0]).unwrap();
        println!("took {:?}", sim::elapsed() - began);
    }
}

#[test]
fn faults_and_delays_are_drawn_anew_from_a_branch_on() {
    let [plain, branched] = ["", "21000000000.0.7"].map(|branches| {
        let rerun = Rerun::new("branches::subject", "").args(["--show-output"]);
        rerun.env("SIM_SEED", "0").env("SIM_BRANCHES", branches).passes()
    });
    for what in ["struck ", "took "] {
        let (one, other) = (plain.after(what), branched.after(what));
        assert!(one[0] == other[0] && one[1] != other[1], "{one:?}\n{other:?}");
    }
}
