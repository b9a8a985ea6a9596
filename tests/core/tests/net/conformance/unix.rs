use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixDatagram, UnixListener, UnixStream};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::SETTLE;
use crate::support::errno;

async fn a_path_leads_to_its_listener() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let listener = UnixListener::bind(&path).unwrap();
    let mut client = UnixStream::connect(&path).await.unwrap();
    let (mut server, peer) = listener.accept().await.unwrap();
    assert!(peer.is_unnamed());
    assert_eq!(client.peer_addr().unwrap().as_pathname(), Some(&*path));
    assert_eq!(server.peer_cred().unwrap().pid(), Some(std::process::id().cast_signed()));
    client.write_all(b"question").await.unwrap();
    client.shutdown().await.unwrap();
    assert_eq!(server.read_to_end(&mut Vec::new()).await.unwrap(), 8);
    server.write_u8(42).await.unwrap();
    assert_eq!(client.read_u8().await.unwrap(), 42);
}

async fn a_path_stays_taken_until_it_is_unlinked() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    assert_eq!(errno(UnixStream::connect(&path).await), libc::ENOENT);
    drop(UnixListener::bind(&path).unwrap());
    assert!(std::fs::metadata(&path).unwrap().file_type().is_socket());
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o600)).unwrap();
    assert_eq!(errno(UnixStream::connect(&path).await), libc::ECONNREFUSED);
    assert_eq!(errno(UnixListener::bind(&path)), libc::EADDRINUSE);
    std::fs::remove_file(&path).unwrap();
    UnixListener::bind(&path).unwrap();
}

async fn a_path_needs_a_directory_and_no_file() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(errno(UnixListener::bind(folder.path().join("no/socket"))), libc::ENOENT);
    let file = folder.path().join("file");
    std::fs::write(&file, "").unwrap();
    assert_eq!(errno(UnixListener::bind(&file)), libc::EADDRINUSE);
    assert_eq!(errno(UnixStream::connect(&file).await), libc::ECONNREFUSED);
}

async fn an_abstract_name_goes_with_its_socket() {
    let name = format!("\0sim-conformance-{}", std::process::id());
    let listener = UnixListener::bind(&name).unwrap();
    UnixStream::connect(&name).await.unwrap();
    drop(listener);
    assert_eq!(errno(UnixStream::connect(&name).await), libc::ECONNREFUSED);
    UnixListener::bind(&name).unwrap();
}

async fn a_stream_holds_its_writer_back() {
    let (mut writer, mut reader) = UnixStream::pair().unwrap();
    let mut sent = 0;
    while let Ok(written) = timeout(SETTLE, writer.write(&[1; 8192])).await {
        sent += written.unwrap();
        assert!(sent < 4 << 20, "the writer was never held back");
    }
    reader.read_exact(&mut vec![0; sent]).await.unwrap();
    writer.write_u8(1).await.unwrap();
    drop(reader);
    assert_eq!(errno(writer.read_u8().await), libc::ECONNRESET);
    assert_eq!(errno(writer.write_u8(1).await), libc::EPIPE);
}

async fn datagrams_wait_rather_than_get_lost() {
    let folder = tempfile::tempdir().unwrap();
    let [from, to] = ["from", "to"].map(|name| folder.path().join(name));
    let [sender, receiver] = [&from, &to].map(|path| UnixDatagram::bind(path).unwrap());
    let sending = async {
        for number in 0..2000_u32 {
            sender.send_to(&number.to_be_bytes(), &to).await.unwrap();
        }
    };
    let receiving = async {
        tokio::time::sleep(SETTLE).await;
        for number in 0..2000_u32 {
            let mut buffer = [0; 4];
            let (_, source) = receiver.recv_from(&mut buffer).await.unwrap();
            assert_eq!((buffer, source.as_pathname()), (number.to_be_bytes(), Some(&*from)));
        }
    };
    tokio::join!(sending, receiving);
}

async fn a_new_sender_waits_for_room_in_a_full_queue() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("socket");
    let receiver = UnixDatagram::bind(&path).unwrap();
    let filler = || {
        let socket = std::os::unix::net::UnixDatagram::unbound().unwrap();
        socket.set_nonblocking(true).unwrap();
        socket.send_to(b"x", &path).is_ok()
    };
    while filler() {}
    let late = std::os::unix::net::UnixDatagram::unbound().unwrap();
    late.connect(&path).and(late.set_nonblocking(true)).unwrap();
    let late = UnixDatagram::from_std(late).unwrap();
    let draining = async {
        tokio::time::sleep(SETTLE).await;
        receiver.recv(&mut [0]).await
    };
    tokio::try_join!(late.send(b"y"), draining).unwrap();
}

async fn a_small_write_to_a_stream_is_never_torn() {
    let (writer, _reader) = UnixStream::pair().unwrap();
    let mut writer = writer.into_std().unwrap();
    while let Ok(written) = std::io::Write::write(&mut writer, &[1; 1000]) {
        assert_eq!(written, 1000);
    }
}

async fn a_shutdown_ends_a_blocked_write() {
    let (mut writer, _reader) = std::os::unix::net::UnixStream::pair().unwrap();
    let same = writer.try_clone().unwrap();
    let writing = spawn_blocking(move || std::io::Write::write_all(&mut writer, &vec![0; 8 << 20]));
    tokio::time::sleep(SETTLE).await;
    same.shutdown(std::net::Shutdown::Write).unwrap();
    assert_eq!(errno(writing.await.unwrap()), libc::EPIPE);
}

conformance! {
    a_new_sender_waits_for_room_in_a_full_queue,
    a_small_write_to_a_stream_is_never_torn,
    a_shutdown_ends_a_blocked_write,
    a_path_leads_to_its_listener,
    a_path_stays_taken_until_it_is_unlinked,
    a_path_needs_a_directory_and_no_file,
    an_abstract_name_goes_with_its_socket,
    a_stream_holds_its_writer_back,
    datagrams_wait_rather_than_get_lost,
}
