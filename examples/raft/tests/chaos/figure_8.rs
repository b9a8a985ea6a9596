//! Figure 8 of the Raft paper, by script. It shows that [`Bug::EarlierTermCommit`] does lose a
//! committed entry, and how exactly the faults must fall for that.

use std::cell::{Cell, RefCell};
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use sim_raft::kv::{Op, Request};
use sim_raft::wire::{self, CLIENT_PORT};
use sim_raft::{Bug, Config, Entry, Event, NodeId};
use tokio::net::UdpSocket;

const WRITE: Request = Request { client: 1, number: 1, op: Op::Put(0, 1) };
/// After the entry with which the first leader opens its term.
const INDEX: usize = 2;
const A_WHILE: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Script {
    hosts: RefCell<Vec<sim::Host>>,
    leaders: RefCell<Vec<NodeId>>,
    has_begun: Cell<bool>,
    /// What nodes have applied at `INDEX`.
    applied: RefCell<Vec<Entry>>,
}

impl Script {
    /// A node tells of an event before it sends anything that follows from it.
    fn react(&self, node: NodeId, event: Event) {
        match event {
            Event::Elected(_) => {
                self.leaders.borrow_mut().push(node);
                // The second leader has an entry of its own at `INDEX`, and keeps it to itself.
                if self.has_begun.take() {
                    self.isolate(node);
                }
            }
            Event::Applied(INDEX, entry) => {
                self.applied.borrow_mut().push(entry);
                // The first is back and has committed the write. Now the second may return.
                if self.applied.borrow().len() == 1 {
                    self.isolate(node);
                }
            }
            _ => {}
        }
    }

    /// Cuts `node` off from its peers, and nobody else.
    fn isolate(&self, node: NodeId) {
        let hosts = self.hosts.borrow();
        sim::net::heal_all();
        (1..3).for_each(|step| sim::net::partition(&hosts[node], &hosts[(node + step) % 3]));
    }
}

fn address(node: NodeId) -> IpAddr {
    IpAddr::from([10, 99, 0, 1 + node as u8])
}

/// The requests that nodes applied at `INDEX`.
async fn play(bug: Option<Bug>) -> Vec<Option<Request>> {
    let script = Rc::new(Script::default());
    let boot = |id| {
        let (script, nodes) = (script.clone(), (0..3).map(address).collect());
        let config = Config { id, nodes, folder: "/data".into(), batch: 1, bug };
        sim::host(&format!("n{id}")).address(address(id)).disk("/data").boot(move || {
            let (script, config) = (script.clone(), config.clone());
            async move { sim_raft::serve(config, |event| script.react(id, event)).await.map(drop) }
        })
    };
    script.hosts.replace((0..3).map(boot).collect());
    sim::sleep(A_WHILE).await;

    let first = *script.leaders.borrow().last().unwrap();
    script.isolate(first);
    script.has_begun.set(true);
    let socket = UdpSocket::bind("0.0.0.0:0").await.unwrap();
    wire::send(&socket, (address(first), CLIENT_PORT), &WRITE).await;
    sim::sleep(A_WHILE).await;
    script.applied.take().into_iter().map(|entry| entry.request).collect()
}

#[sim::test(seeds = 2)]
async fn counting_copies_of_an_old_entry_loses_it() {
    assert_eq!(play(Some(Bug::EarlierTermCommit)).await, [Some(WRITE), None, None]);
}

#[sim::test(seeds = 2)]
async fn the_correct_store_keeps_it() {
    assert_eq!(play(None).await, [Some(WRITE); 3]);
}
