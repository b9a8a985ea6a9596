//! Behaviour that other simulators have been reported to get wrong.

use std::io::ErrorKind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio::time::{sleep, timeout};

use super::{SETTLE, connected_pair};

async fn a_small_buffer_reads_a_segment_piece_by_piece() {
    let (mut client, mut server) = connected_pair().await;
    client.write_all(b"abcdefgh").await.unwrap();
    for expected in *b"abcdefgh" {
        assert_eq!(server.read_u8().await.unwrap(), expected);
    }
}

async fn a_writer_waits_for_a_slow_reader() {
    let (mut client, mut server) = connected_pair().await;
    let chunk = [1; 16 << 10];
    let mut sent = 0;
    while let Ok(written) = timeout(SETTLE, client.write(&chunk)).await {
        sent += written.unwrap();
        assert!(sent < 64 << 20, "the writer was never held back");
    }
    server.read_exact(&mut vec![0; sent]).await.unwrap();
    timeout(SETTLE * 20, client.write_all(&chunk)).await.unwrap().unwrap();
}

async fn closing_with_unread_data_resets_the_peer() {
    let (client, mut server) = connected_pair().await;
    server.write_all(b"x").await.unwrap();
    sleep(SETTLE).await;
    drop(client);
    assert_eq!(server.read(&mut [0]).await.unwrap_err().kind(), ErrorKind::ConnectionReset);
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(server.write(b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

async fn the_second_write_to_a_closed_peer_fails() {
    let (client, mut server) = connected_pair().await;
    drop(client);
    assert_eq!(server.read(&mut [0]).await.unwrap(), 0);
    server.write_all(b"x").await.unwrap();
    sleep(SETTLE).await;
    assert_eq!(server.write(b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

async fn a_half_closed_stream_still_reads() {
    let (mut client, mut server) = connected_pair().await;
    client.write_all(b"question").await.unwrap();
    client.shutdown().await.unwrap();
    let mut question = String::new();
    server.read_to_string(&mut question).await.unwrap();
    assert_eq!(question, "question");
    server.write_u8(42).await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 42);
    assert_eq!(client.write(b"x").await.unwrap_err().kind(), ErrorKind::BrokenPipe);
}

async fn a_client_that_left_early_does_not_block_the_queue() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    drop(TcpStream::connect(address).await.unwrap());
    sleep(SETTLE).await;
    let mut patient = TcpStream::connect(address).await.unwrap();
    patient.write_u8(7).await.unwrap();
    assert_eq!(listener.accept().await.unwrap().0.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(listener.accept().await.unwrap().0.read_u8().await.unwrap(), 7);
}

async fn a_refused_second_bind_leaves_the_first_listener_working() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    assert_eq!(TcpListener::bind(address).await.unwrap_err().kind(), ErrorKind::AddrInUse);
    let client = TcpStream::connect(address).await.unwrap();
    assert_eq!(listener.accept().await.unwrap().1, client.local_addr().unwrap());
}

async fn tcp_and_udp_have_separate_ports() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    assert_eq!(UdpSocket::bind(address).await.unwrap().local_addr().unwrap(), address);
}

async fn a_full_udp_queue_drops_silently() {
    let receiver = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let sender = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    for _ in 0..20_000 {
        sender.send_to(&[0; 1000], receiver.local_addr().unwrap()).await.unwrap();
    }
    sleep(SETTLE).await;
    let mut received = 0;
    while timeout(SETTLE, receiver.recv(&mut [0; 1000])).await.is_ok() {
        received += 1;
    }
    assert!((1..20_000).contains(&received), "received {received}");
}

async fn the_largest_datagram_is_65507_bytes() {
    const EMSGSIZE: i32 = 90;
    let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
    let address = socket.local_addr().unwrap();
    assert_eq!(socket.send_to(&vec![0; 65_507], address).await.unwrap(), 65_507);
    let error = socket.send_to(&vec![0; 65_508], address).await.unwrap_err();
    assert_eq!(error.raw_os_error(), Some(EMSGSIZE));
}

async fn an_address_without_a_port_is_an_error() {
    let error = TcpStream::connect("localhost").await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
}

async fn a_spinning_task_does_not_stop_the_clock() {
    let spinner = tokio::spawn(async {
        loop {
            tokio::task::yield_now().await;
        }
    });
    sleep(Duration::from_millis(10)).await;
    assert!(!spinner.is_finished());
    spinner.abort();
    assert!(spinner.await.unwrap_err().is_cancelled());
}

async fn a_blocked_closure_does_not_stop_the_clock() {
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let blocked = tokio::task::spawn_blocking(move || receiver.blocking_recv());
    sleep(SETTLE).await;
    sender.send(7).await.unwrap();
    assert_eq!(blocked.await.unwrap(), Some(7));
}

async fn a_destructor_may_spawn() {
    struct SpawnsOnDrop(Arc<AtomicBool>);
    impl Drop for SpawnsOnDrop {
        fn drop(&mut self) {
            let ran = self.0.clone();
            tokio::spawn(async move { ran.store(true, Ordering::SeqCst) });
        }
    }
    let ran = Arc::new(AtomicBool::new(false));
    let guard = SpawnsOnDrop(ran.clone());
    let task = tokio::spawn(async move {
        let _guard = guard;
        std::future::pending::<()>().await
    });
    sleep(SETTLE).await;
    task.abort();
    sleep(SETTLE).await;
    assert!(ran.load(Ordering::SeqCst));
}

async fn an_open_file_survives_being_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let (current, next) = (folder.path().join("current"), folder.path().join("next"));
    tokio::fs::write(&current, "old").await.unwrap();
    tokio::fs::write(&next, "new").await.unwrap();
    let mut file = tokio::fs::File::open(&current).await.unwrap();
    tokio::fs::rename(&next, &current).await.unwrap();
    let mut contents = String::new();
    file.read_to_string(&mut contents).await.unwrap();
    assert_eq!(contents, "old");
}

conformance! {
    a_small_buffer_reads_a_segment_piece_by_piece,
    a_writer_waits_for_a_slow_reader,
    closing_with_unread_data_resets_the_peer,
    the_second_write_to_a_closed_peer_fails,
    a_half_closed_stream_still_reads,
    a_client_that_left_early_does_not_block_the_queue,
    a_refused_second_bind_leaves_the_first_listener_working,
    tcp_and_udp_have_separate_ports,
    a_full_udp_queue_drops_silently,
    the_largest_datagram_is_65507_bytes,
    an_address_without_a_port_is_an_error,
    a_spinning_task_does_not_stop_the_clock,
    a_blocked_closure_does_not_stop_the_clock,
    a_destructor_may_spawn,
    an_open_file_survives_being_replaced,
}
