//! Sockets, FIFOs, devices and descriptors among the files.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, FileTypeExt, OpenOptionsExt, symlink};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::Path;
use std::thread;

use sim_disk_tests::{c, errno, everywhere, names, on_disk};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe;

fn make_fifo(path: &Path) {
    // SAFETY: the path is a C string.
    assert_eq!(unsafe { libc::mkfifo(c(path).as_ptr(), 0o600) }, 0);
}

#[test]
fn a_socket_is_listed_linked_and_moved_with_its_directory() {
    everywhere(|root| {
        fs::create_dir(root.join("run")).unwrap();
        let listener = UnixListener::bind(root.join("run/socket")).unwrap();
        let early = [
            errno(UnixListener::bind(root.join("run/socket"))),
            errno(fs::remove_dir(root.join("run"))),
        ];
        fs::rename(root.join("run"), root.join("moved")).unwrap();
        symlink("moved/socket", root.join("soft")).unwrap();
        fs::hard_link(root.join("moved/socket"), root.join("hard")).unwrap();
        fs::write(root.join("plain"), "").unwrap();
        let connect =
            |name| UnixStream::connect(root.join(name)).err().and_then(|it| it.raw_os_error());
        let outcomes = ["soft", "hard", "run/socket", "plain"].map(connect);
        drop(listener);
        let is_socket = root.join("soft").metadata().unwrap().file_type().is_socket();
        (
            early,
            outcomes,
            connect("soft"),
            names(root.join("moved")),
            is_socket,
            errno(File::open(root.join("hard"))),
        )
    });
}

#[test]
fn a_datagram_finds_its_socket_through_a_link() {
    everywhere(|root| {
        let server = UnixDatagram::bind(root.join("socket")).unwrap();
        symlink("socket", root.join("link")).unwrap();
        UnixDatagram::unbound().unwrap().send_to(b"hello", root.join("link")).unwrap();
        server.recv(&mut [0; 9]).unwrap()
    });
}

#[test]
fn opening_a_fifo_waits_for_the_other_end() {
    everywhere(|root| {
        let (path, same) = (root.join("fifo"), root.join("fifo"));
        make_fifo(&path);
        let alone = errno(File::options().write(true).custom_flags(libc::O_NONBLOCK).open(&path));
        let writer = thread::spawn(|| fs::write(same, vec![7; 100_000]).unwrap());
        let read = fs::read(&path).unwrap().len();
        writer.join().unwrap();
        File::options().read(true).write(true).open(&path).unwrap().write_all(b"dropped").unwrap();
        let left = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(&path)
            .unwrap()
            .read(&mut [0]);
        (alone, read, left.unwrap(), names(root), path.metadata().unwrap().file_type().is_fifo())
    });
}

#[sim::test]
async fn tokio_reads_a_fifo() {
    let text = sim::host("db").start().spawn(async {
        let path = std::env::temp_dir().join("fifo");
        make_fifo(&path);
        let (mut receiver, mut text) =
            (pipe::OpenOptions::new().open_receiver(&path).unwrap(), String::new());
        tokio::spawn(async move {
            pipe::OpenOptions::new().open_sender(path)?.write_all(b"hello").await
        });
        receiver.read_to_string(&mut text).await.map(|_| text)
    });
    assert_eq!(text.await.unwrap().unwrap(), "hello");
}

#[test]
fn the_links_of_descriptors_resolve() {
    everywhere(|root| {
        let (file, (reader, mut writer)) =
            (File::create(root.join("a")).unwrap(), io::pipe().unwrap());
        let link = format!("/proc/self/fd/{}", file.as_raw_fd());
        let target = || fs::read_link(&link).unwrap().strip_prefix(root).unwrap().to_owned();
        fs::rename(root.join("a"), root.join("b")).unwrap();
        let moved = (target(), fs::canonicalize(&link).unwrap() == root.join("b"));
        fs::remove_file(root.join("b")).unwrap();
        fs::write(&link, "still there").unwrap();
        writer.write_all(b"piped").unwrap();
        drop(writer);
        let texts = [link.clone(), format!("/dev/fd/{}", reader.as_raw_fd())]
            .map(|it| fs::read_to_string(it).unwrap());
        let own =
            fs::read_link("/proc/self").unwrap() == Path::new(&std::process::id().to_string());
        let is_listed = names("/proc/self/fd").contains(&file.as_raw_fd().to_string());
        (moved, target(), texts, own, is_listed, std::env::current_exe().unwrap())
    });
}

#[test]
fn the_usual_devices() {
    everywhere(|_| {
        let mut zeros = [1; 3];
        File::open("/dev/zero").unwrap().read_exact(&mut zeros).unwrap();
        fs::write("/dev/null", "x").unwrap();
        let may_print = File::options().append(true).open("/dev/stderr").is_ok();
        (zeros, may_print, fs::read("/dev/null").unwrap(), errno(fs::write("/dev/full", "x")))
    });
}

#[test]
fn direct_transfers_must_be_aligned() {
    #[repr(align(512))]
    struct Aligned([u8; 1024]);
    on_disk(|| {
        let mut options = File::options();
        options.create(true).read(true).write(true).custom_flags(libc::O_DIRECT);
        let (mut file, buffer) = (options.open("/data/f").unwrap(), &mut Aligned([1; _]).0);
        let refused = [
            file.write(&buffer[..100]),
            file.write(&buffer[1..513]),
            file.write_at(buffer, 100),
            file.read(&mut buffer[1..513]),
            file.read_at(buffer, 1),
        ];
        assert_eq!(refused.map(errno), [libc::EINVAL; 5]);
        assert_eq!([file.write(buffer).unwrap(), file.read_at(buffer, 512).unwrap()], [1024, 512]);
    });
}
