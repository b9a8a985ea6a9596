//! One test for the store, whichever bug `RAFT_BUG` switches on.

mod figure_8;
mod hunt;
mod referee;
mod scenario;

use std::cell::RefCell;
use std::env;
use std::rc::Rc;
use std::time::Duration;

use sim_raft::{Config, Event};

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
