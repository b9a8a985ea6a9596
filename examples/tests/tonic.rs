//! gRPC with `tonic`: its standard health service, on the ordinary `serve` and `connect`.

use std::time::Duration;

use sim_examples::Error;
use tokio::time::{sleep, timeout};
use tonic::transport::{Channel, Server};
use tonic::{Code, Status};
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus::{self, NotServing, Serving};
use tonic_health::pb::health_client::HealthClient;

const SECOND: Duration = Duration::from_secs(1);
const WARM_UP: Duration = Duration::from_secs(30);

/// A server that reports `orders` as serving once it has warmed up.
async fn serve() -> Result<(), Error> {
    let (reporter, service) = tonic_health::server::health_reporter();
    reporter.set_service_status("orders", tonic_health::ServingStatus::NotServing).await;
    tokio::spawn(async move {
        sleep(WARM_UP).await;
        reporter.set_service_status("orders", tonic_health::ServingStatus::Serving).await;
    });
    Ok(Server::builder().add_service(service).serve("0.0.0.0:50051".parse()?).await?)
}

async fn connect() -> Result<HealthClient<Channel>, Error> {
    Ok(HealthClient::new(Channel::from_static("http://server:50051").connect().await?))
}

fn orders() -> HealthCheckRequest {
    HealthCheckRequest { service: "orders".into() }
}

async fn check(mut client: HealthClient<Channel>) -> Result<ServingStatus, Status> {
    Ok(client.check(orders()).await?.into_inner().status())
}

#[sim::test]
async fn through_a_partition_and_a_crash() -> Result<(), Error> {
    let server = sim::host("server").boot(serve);
    let (east, west) = (sim::host("east").start(), sim::host("west").start());
    server.listening(50051).await;
    let (on_east, on_west) = (east.spawn(connect()).await??, west.spawn(connect()).await??);
    assert_eq!(east.spawn(check(on_east.clone())).await??, NotServing);

    sim::net::partition(&east, &server);
    let mut held_up = east.spawn(check(on_east.clone()));
    assert!(timeout(WARM_UP + SECOND, &mut held_up).await.is_err(), "east is cut off");
    assert_eq!(west.spawn(check(on_west.clone())).await??, Serving);

    sim::net::heal(&east, &server);
    assert_eq!(held_up.await??, Serving);

    server.crash();
    sleep(SECOND).await;
    assert_eq!(west.spawn(check(on_west.clone())).await?.unwrap_err().code(), Code::Unavailable);

    server.restart();
    server.listening(50051).await;
    assert_eq!(west.spawn(check(on_west)).await??, NotServing, "the channel reconnects");
    Ok(())
}

#[sim::test]
async fn a_stream_follows_the_server_until_it_crashes() -> Result<(), Error> {
    let server = sim::host("server").boot(serve);
    server.listening(50051).await;
    let mut updates = connect().await?.watch(orders()).await?.into_inner();
    let mut next = async || updates.message().await.map(|update| update.map(|it| it.status()));

    assert_eq!(next().await?, Some(NotServing));
    assert_eq!(next().await?, Some(Serving));
    assert!(sim::elapsed() >= WARM_UP);

    server.crash();
    assert!(next().await.is_err(), "a stream that is cut short is not a stream that ended");
    Ok(())
}
