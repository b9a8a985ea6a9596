//! Descriptors and credentials over Unix sockets.

use std::io::{IoSlice, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixStream};

use socket2::{MaybeUninitSlice, MsgHdr, MsgHdrMut, SockRef};

use crate::support::{errno, set_int};

const HEADER: usize = size_of::<libc::cmsghdr>();

fn send<'a>(
    socket: impl Into<SockRef<'a>>,
    data: &[u8],
    files: &[RawFd],
) -> std::io::Result<usize> {
    let mut control = (HEADER + 4 * files.len()).to_ne_bytes().to_vec();
    let numbers = [libc::SOL_SOCKET, libc::SCM_RIGHTS].into_iter().chain(files.iter().copied());
    control.extend(numbers.flat_map(i32::to_ne_bytes));
    let buffers = [IoSlice::new(data)];
    socket.into().sendmsg(&MsgHdr::new().with_buffers(&buffers).with_control(&control), 0)
}

/// The count of bytes, and the numbers in the one control message, which has room for `room`.
fn receive<'a>(socket: impl Into<SockRef<'a>>, room: usize) -> (usize, Vec<i32>) {
    let (mut data, mut control) = ([MaybeUninit::uninit(); 64], [MaybeUninit::new(0); 64]);
    let mut buffers = [MaybeUninitSlice::new(&mut data)];
    let room = &mut control[..HEADER + 4 * room];
    let mut header = MsgHdrMut::new().with_buffers(&mut buffers).with_control(room);
    let count = socket.into().recvmsg(&mut header, 0).unwrap();
    // SAFETY: all of it was initialised.
    let control = control.map(|byte| unsafe { byte.assume_init() });
    let end = usize::from_ne_bytes(*control.first_chunk().unwrap()).max(HEADER);
    (count, control[HEADER..end].as_chunks().0.iter().copied().map(i32::from_ne_bytes).collect())
}

fn adopt(fd: RawFd) -> UnixStream {
    // SAFETY: it has just been received, and nothing else owns it.
    unsafe { UnixStream::from_raw_fd(fd) }
}

/// Sends one end of a new pair and closes it here. Returns the other end.
fn pass_an_end<'a>(socket: impl Into<SockRef<'a>>) -> UnixStream {
    let (kept, passed) = UnixStream::pair().unwrap();
    send(socket, b"x", &[passed.as_raw_fd()]).unwrap();
    kept
}

async fn a_file_stays_open_on_its_way() {
    let (sender, receiver) = UnixDatagram::pair().unwrap();
    let mut kept = pass_an_end(&sender);
    kept.write_all(b"hello").unwrap();
    let mut arrived = adopt(receive(&receiver, 1).1[0]);
    assert_eq!(arrived.read(&mut [0; 8]).unwrap(), 5);
    drop(arrived);
    assert_eq!(kept.read(&mut [0]).unwrap(), 0);
}

async fn a_file_that_nobody_takes_is_closed() {
    let ways: [fn(UnixStream); 3] = [
        drop,
        |mut receiver| receiver.read_exact(&mut [0]).unwrap(),
        |receiver| assert_eq!(receive(&receiver, 0), (1, Vec::new())),
    ];
    for ignore in ways {
        let (sender, receiver) = UnixStream::pair().unwrap();
        let mut kept = pass_an_end(&sender);
        ignore(receiver);
        assert_eq!(kept.read(&mut [0]).unwrap(), 0);
    }
}

async fn a_read_ends_with_the_bytes_that_carry_files() {
    let (mut sender, receiver) = UnixStream::pair().unwrap();
    sender.write_all(b"ab").unwrap();
    send(&sender, b"cde", &[sender.as_raw_fd(); 2]).unwrap();
    sender.write_all(b"f").unwrap();
    let (count, files) = receive(&receiver, 4);
    assert_eq!((count, files.into_iter().map(adopt).count()), (5, 2));
    assert_eq!(receive(&receiver, 4), (1, Vec::new()));
}

async fn only_open_descriptors_can_be_passed() {
    let (sender, _receiver) = UnixStream::pair().unwrap();
    assert_eq!(errno(send(&sender, b"x", &[-1])), libc::EBADF);
    assert_eq!(errno(send(&sender, b"x", &[sender.as_raw_fd(); 254])), libc::EINVAL);
}

async fn a_receiver_can_ask_who_sent() {
    let (mut sender, receiver) = UnixStream::pair().unwrap();
    set_int(&receiver, libc::SOL_SOCKET, libc::SO_PASSCRED, 1).unwrap();
    sender.write_all(b"x").unwrap();
    // SAFETY: these take no arguments.
    let own = unsafe { [std::process::id(), libc::geteuid(), libc::getegid()] };
    assert_eq!(receive(&receiver, 3).1, own.map(u32::cast_signed));
}

#[sim::test(seeds = 1)]
async fn a_crash_closes_files_that_hold_each_other() {
    let host = sim::host("db").boot(|| async {
        let listener = std::net::TcpListener::bind("0.0.0.0:80").unwrap();
        let (sender, receiver) = UnixStream::pair().unwrap();
        send(&sender, b"x", &[receiver.as_raw_fd(), listener.as_raw_fd()]).unwrap();
        drop((listener, sender, receiver));
        std::future::pending::<()>().await;
    });
    host.listening(80).await;
    std::net::TcpStream::connect("db:80").unwrap();
    host.crash();
    assert_eq!(errno(std::net::TcpStream::connect("db:80")), libc::ECONNREFUSED);
}

conformance! {
    a_file_stays_open_on_its_way,
    a_file_that_nobody_takes_is_closed,
    a_read_ends_with_the_bytes_that_carry_files,
    only_open_descriptors_can_be_passed,
    a_receiver_can_ask_who_sent,
}
