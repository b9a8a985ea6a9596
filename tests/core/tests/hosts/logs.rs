//! `tracing` with virtual time and the host.

use std::io::Write;
use std::sync::Mutex;

use tracing_subscriber::fmt::format::Writer;

use crate::SECOND;

static LOG: Mutex<Vec<u8>> = Mutex::new(Vec::new());

struct Log;

impl Write for Log {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        sim::shared(|| LOG.lock().unwrap().write(bytes))
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn set_up_logs() {
    let prefix: fn(&mut Writer<'_>) -> _ = |line| write!(line, "{}", sim::log_prefix());
    tracing_subscriber::fmt().with_timer(prefix).with_writer(|| Log).with_target(false).init();
}

#[sim::test(seeds = 1, cpu = "free")]
async fn lines_carry_the_time_and_the_host_across_boots() {
    set_up_logs();
    let db = sim::host("db").boot(|| async {
        set_up_logs();
        tracing::info!("up");
    });
    sim::sleep(SECOND).await;
    db.restart();
    sim::sleep(SECOND).await;
    tracing::warn!("done");
    let log = String::from_utf8(LOG.lock().unwrap().clone()).unwrap();
    assert_eq!(log, "0.000000s db  INFO up\n1.000000s db  INFO up\n2.000000s test  WARN done\n");
}

#[test]
fn the_prefix_is_empty_outside_a_simulation() {
    assert_eq!(sim::log_prefix().to_string(), "");
}
