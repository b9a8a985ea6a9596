//! Plain tokio code with one set of expected results, run on Linux over loopback and in simulation.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::LocalSet;

/// Makes two tests of each case. A case that is left out of the list is dead code.
macro_rules! conformance {
    ($($case:ident,)*) => {$(
        mod $case {
            #[tokio::test]
            async fn real() {
                super::super::on_linux(super::$case).await;
            }

            #[sim::test(seeds = 2)]
            async fn simulated() {
                super::$case().await;
            }
        }
    )*};
}

mod interfaces;
mod options;
mod passing;
mod reported;
mod tcp;
mod udp;
mod unix;

/// Other tests can disturb a case on the real machine: one that forks holds its sockets open for a
/// moment, and one may have its port. A wrong expectation fails every time.
async fn on_linux<F: Future<Output = ()> + 'static>(case: fn() -> F) {
    if !sim_tests::has_loopback() {
        return;
    }
    // Under the swap this is a simulation too, which nothing disturbs.
    for _ in 0..if sim::is_swapped() { 0 } else { 2 } {
        let tasks = LocalSet::new();
        if tasks.run_until(tasks.spawn_local(case())).await.is_ok() {
            return;
        }
    }
    case().await;
}

/// Long enough for anything in flight on loopback to arrive.
const SETTLE: Duration = Duration::from_millis(50);

async fn connected_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (client, listener.accept().await.unwrap().0)
}
