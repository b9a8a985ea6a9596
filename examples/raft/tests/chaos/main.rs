//! One test for the store, whichever bug `RAFT_BUG` switches on.

mod linearizability;
mod referee;
mod scenario;

use std::cell::RefCell;
use std::env;
use std::rc::Rc;
use std::time::Duration;

use sim_raft::{Bug, Config, Event};
use sim_tests::rerun::Rerun;

use referee::Referee;

const EIO: i32 = 5;

#[sim::test(seeds = 4)]
async fn the_store_survives_chaos() {
    let bug = env::var("RAFT_BUG").ok().filter(|name| !name.trim().is_empty());
    let bug = bug.map(|name| name.parse().expect("RAFT_BUG"));
    let batch = scenario::any(&[1, 2, 16]);
    let referee = Rc::new(RefCell::new(Referee::default()));
    scenario::run(move |id, nodes| {
        let config = Config { id, nodes, folder: "/data".into(), batch, bug };
        let referee = referee.clone();
        async move {
            // A node stops when its disk fails. A supervisor would start it again.
            loop {
                let watch =
                    |event: Event| referee.borrow_mut().check(id, config.nodes.len(), event);
                let Err(error) = sim_raft::serve(config.clone(), watch).await;
                assert_eq!(error.raw_os_error(), Some(EIO), "{error}");
                sim::sleep(Duration::from_millis(50)).await;
            }
        }
    })
    .await;
}

fn hunt(bug: &str) -> Rerun {
    Rerun::new("the_store_survives_chaos", "").env("RAFT_BUG", bug).env("SIM_SEEDS", "3000")
}

#[test]
fn chaos_finds_a_bug() {
    hunt("unchecked-prefix").env("SIM_SHRINK", "off").fails().has("tests/chaos/referee.rs");
}

#[test]
#[ignore = "takes minutes; with --nocapture it prints each report"]
fn chaos_finds_every_bug() {
    for (name, _) in Bug::ALL {
        println!("\n{name}: seed {}", hunt(name).fails().has("Shrunk from").failure());
    }
}
