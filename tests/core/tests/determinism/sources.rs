//! The things that differ between two runs of an ordinary program.

use std::cell::RefCell;
use std::collections::HashMap;
use std::future::ready;
use std::rc::Rc;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

pub async fn observe() -> Vec<(&'static str, String)> {
    static LAZY: LazyLock<u64> = LazyLock::new(rand::random);
    static COUNTER: AtomicU64 = AtomicU64::new(0);
    thread_local!(static LOCAL: u8 = const { 0 });
    let pairs = || (0..20).map(|key| (key, ()));
    vec![
        ("select", select().await),
        ("watch", watch().await),
        ("HashMap", format!("{:?}", HashMap::<_, _>::from_iter(pairs()).keys())),
        ("hashbrown", format!("{:?}", hashbrown::HashMap::<_, _>::from_iter(pairs()).keys())),
        ("small set", format!("{:?}", hashbrown::HashSet::<_>::from_iter([1, 2]))),
        ("ahash", format!("{:?}", ahash::AHashMap::<_, _>::from_iter(pairs()).keys())),
        ("lazy static", LAZY.to_string()),
        ("static counter", COUNTER.fetch_add(1, Relaxed).to_string()),
        ("SystemTime", format!("{:?}", SystemTime::now())),
        ("Instant", format!("{:?}", Instant::now())),
        ("rand", rand::random::<u128>().to_string()),
        ("uuid", uuid::Uuid::new_v4().to_string()),
        ("heap order", heap_order()),
        ("heap address", format!("{:p} {:p}", Box::new(0), Box::<[u8]>::from(vec![0; 8 << 20]))),
        ("stack address", stack_address()),
        ("static address", format!("{:p}", &COUNTER)),
        ("thread-local address", LOCAL.with(|local| format!("{local:p}"))),
    ]
}

async fn select() -> String {
    let mut branches = String::new();
    for _ in 0..24 {
        branches.push(tokio::select! { a = ready('a') => a, b = ready('b') => b });
    }
    branches
}

/// The order in which the receivers of a `watch` wake.
async fn watch() -> String {
    let (sender, receiver) = tokio::sync::watch::channel(());
    let order = Rc::new(RefCell::new(String::new()));
    let listen = |name| {
        let (mut receiver, order) = (receiver.clone(), order.clone());
        sim::spawn(async move {
            receiver.changed().await.unwrap();
            order.borrow_mut().push(name);
        })
    };
    let listeners: Vec<_> = ('a'..='l').map(listen).collect();
    sim::sleep(Duration::from_secs(1)).await;
    sender.send(()).unwrap();
    for listener in listeners {
        listener.await.unwrap();
    }
    order.take()
}

fn heap_order() -> String {
    let mut blocks: Vec<_> = (0..40).map(|n| (n, vec![0u8; 1 + n * n * 37 % 5_000])).collect();
    blocks.sort_by_key(|(_, block)| block.as_ptr());
    format!("{:?}", Vec::from_iter(blocks.iter().map(|(n, _)| n)))
}

fn stack_address() -> String {
    let local = 0;
    format!("{:p}", &local)
}
