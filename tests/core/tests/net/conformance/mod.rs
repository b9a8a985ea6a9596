//! Plain tokio code with one set of expected results, run on Linux over loopback and in simulation.

use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};

/// Makes two tests of each case. A case that is left out of the list is dead code.
macro_rules! conformance {
    ($($case:ident,)*) => {$(
        mod $case {
            #[tokio::test]
            async fn real() {
                if sim_tests::has_loopback() {
                    super::$case().await;
                }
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

/// Long enough for anything in flight on loopback to arrive.
const SETTLE: Duration = Duration::from_millis(50);

async fn connected_pair() -> (TcpStream, TcpStream) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    (client, listener.accept().await.unwrap().0)
}
