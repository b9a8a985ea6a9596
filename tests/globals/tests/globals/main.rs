//! Each of these crates has a registry, a thread or a pool for the whole process.

use std::fs;
use std::time::{Duration, Instant};

use bytes::Bytes;
use ractor::{Actor, ActorProcessingErr, ActorRef, RpcReplyPort};
use rayon::prelude::*;
use sim::Host;

const SECOND: Duration = Duration::from_secs(1);

/// Runs `job` on three hosts at once, then after a crash, and again after a power cut.
async fn on_every_boot<F: Future<Output = ()> + 'static>(job: impl Fn(String) -> F) {
    let hosts = ["a", "b", "c"].map(|name| sim::host(name).cores(2).disk("/data").start());
    for end in [Host::crash, Host::power_cut, Host::crash] {
        for job in hosts.each_ref().map(|host| host.spawn(job(host.name().to_owned()))) {
            job.await.unwrap();
        }
        hosts.iter().for_each(end);
        hosts.iter().for_each(Host::restart);
    }
}

struct Greeter;

impl Actor for Greeter {
    type Msg = RpcReplyPort<String>;
    type State = String;
    type Arguments = String;

    async fn pre_start(
        &self,
        _: ActorRef<Self::Msg>,
        name: String,
    ) -> Result<String, ActorProcessingErr> {
        Ok(name)
    }

    async fn handle(
        &self,
        _: ActorRef<Self::Msg>,
        reply: Self::Msg,
        name: &mut String,
    ) -> Result<(), ActorProcessingErr> {
        Ok(reply.send(name.clone())?)
    }
}

#[sim::test]
async fn every_host_has_an_actor_of_the_same_name() {
    on_every_boot(async |name| {
        Actor::spawn(Some("greeter".into()), Greeter, name.clone()).await.unwrap();
        sim::sleep(SECOND).await;
        let greeter = ActorRef::<RpcReplyPort<String>>::where_is("greeter".into()).unwrap();
        assert_eq!(greeter.call(|reply| reply, None).await.unwrap().unwrap(), name);
    })
    .await;
}

#[sim::test]
async fn every_host_logs_to_its_own_file_from_a_thread() {
    on_every_boot(async |name| {
        let _ = fs::remove_file("/data/log");
        let file = tracing_appender::rolling::never("/data", "log");
        let (writer, _guard) = tracing_appender::non_blocking(file);
        let plain = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        plain.with_ansi(false).with_writer(writer).init();
        tracing::info!("{name} is up");
        sim::sleep(SECOND).await;
        assert_eq!(fs::read_to_string("/data/log").unwrap(), format!("{name} is up\n"));
    })
    .await;
}

#[sim::test]
async fn every_host_has_a_timer_thread() {
    on_every_boot(async |_| {
        let start = Instant::now();
        futures_timer::Delay::new(SECOND * 60).await;
        assert_eq!(start.elapsed().as_secs(), 60);
    })
    .await;
}

#[sim::test]
async fn every_host_has_a_global_pool() {
    on_every_boot(async |name| {
        assert_eq!((1..=1000u32).into_par_iter().sum::<u32>(), 500_500);
        let hosts = rayon::broadcast(|_| Host::current().name().to_owned());
        assert_eq!(hosts, [name.clone(), name]);
    })
    .await;
}

#[sim::test]
async fn memory_is_freed_far_from_where_it_was_allocated() {
    let hosts = ["a", "b", "c"].map(|name| sim::host(name).start());
    let mut blocks: Vec<Bytes> = Vec::new();
    for (round, host) in (0..30u8).zip(hosts.iter().cycle()) {
        let work = async move {
            for mut block in blocks {
                assert!(block.iter().all(|&byte| byte == round - 1));
                block.truncate(block.len() / 8);
            }
            (1..200).map(|size| vec![round; size * size].into()).collect()
        };
        blocks = host.spawn(work).await.unwrap();
        host.restart();
    }
}
