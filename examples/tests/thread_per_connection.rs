//! A blocking server with a thread for each connection, against tokio clients.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

const SECOND: Duration = Duration::from_secs(1);

/// Answers each line with the next ticket number.
fn serve(address: &str) -> io::Result<()> {
    let issued = Arc::new(Mutex::new(0));
    for connection in TcpListener::bind(address)?.incoming() {
        let (connection, issued) = (connection?, issued.clone());
        thread::spawn(move || issue_tickets(&connection, &issued));
    }
    Ok(())
}

fn issue_tickets(mut connection: &TcpStream, issued: &Mutex<u32>) -> io::Result<()> {
    connection.set_read_timeout(Some(60 * SECOND))?;
    for request in BufReader::new(connection).lines() {
        request?;
        let ticket = {
            let mut issued = issued.lock().unwrap();
            // As if it were written to a slow disk.
            thread::sleep(SECOND / 100);
            *issued += 1;
            *issued
        };
        writeln!(connection, "{ticket}")?;
    }
    Ok(())
}

/// Takes a ticket every second.
async fn take_tickets(count: usize) -> io::Result<Vec<u32>> {
    let (reader, mut writer) = tokio::net::TcpStream::connect("tickets:7000").await?.into_split();
    let mut replies = tokio::io::BufReader::new(reader).lines();
    let mut tickets = Vec::new();
    for _ in 0..count {
        writer.write_all(b"next\n").await?;
        let reply = replies.next_line().await?.ok_or(io::ErrorKind::UnexpectedEof)?;
        tickets.push(reply.parse().map_err(io::Error::other)?);
        sleep(SECOND).await;
    }
    Ok(tickets)
}

#[sim::test]
async fn a_partition_stalls_one_client_and_no_ticket_is_issued_twice() {
    let server = sim::host("tickets").cores(2).boot(|| async { serve("0.0.0.0:7000") });
    server.listening(7000).await;
    let (near, far) = (sim::host("near").start(), sim::host("far").start());
    let (undisturbed, mut cut_off) = (near.spawn(take_tickets(5)), far.spawn(take_tickets(5)));

    sleep(SECOND * 3 / 2).await;
    sim::net::partition(&far, &server);
    let mut tickets = undisturbed.await.unwrap().unwrap();
    assert!(timeout(10 * SECOND, &mut cut_off).await.is_err());

    sim::net::heal(&far, &server);
    tickets.extend(cut_off.await.unwrap().unwrap());
    tickets.sort();
    assert_eq!(tickets, Vec::from_iter(1..=10));
}
