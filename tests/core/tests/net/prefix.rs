//! Whatever goes wrong, a TCP reader sees a prefix of what was written, and all of it if the
//! writer lives and the network heals.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::rc::Rc;

use sim::{Host, net};

use crate::support::{Random, millis, seconds};

const LENGTH: usize = 300_000;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Ending {
    Complete,
    CutShort,
    Failed,
    Silent,
}

#[test]
fn a_reader_sees_a_prefix() {
    let endings: std::collections::BTreeSet<_> = (0..300).map(play).collect();
    assert_eq!(endings.len(), 4, "some ending was never reached: {endings:?}");
}

#[test]
#[ignore = "takes minutes"]
fn a_reader_sees_a_prefix_over_many_seeds() {
    (300..3300).for_each(|seed| _ = play(seed));
}

fn play(seed: u64) -> Ending {
    let run = sim::Builder::new().seed(seed).run(move || async move {
        let mut random = Random(seed);
        let written = Rc::new(Cell::new(0));
        let (writer, reader) = (sim::host("writer").start(), sim::host("reader").start());
        let listener =
            reader.spawn(async { TcpListener::bind("0.0.0.0:80") }).await.unwrap().unwrap();
        let near = writer.spawn(async { TcpStream::connect("reader:80") }).await.unwrap().unwrap();
        let far = reader.spawn(async move { listener.accept().unwrap().0 }).await.unwrap();
        let progress = written.clone();
        writer.spawn(async move { write(near, &progress, Random(seed)) });
        let ending = reader.spawn(async move { read(far, &written, Random(!seed)) });

        let survives = (0..random.below(12)).fold(true, |survives, _| {
            std::thread::sleep(millis(random.below(400) as u64));
            disturb(&mut random, &writer, &reader) && survives
        });
        net::heal_all();
        net::release_all();
        net::all_links().loss(0.0);
        let ending = ending.await.unwrap();
        assert!(!survives || ending == Ending::Complete, "a healed stream ended {ending:?}");
        ending
    });
    run.unwrap_or_else(|failure| panic!("seed {seed}: {failure}"))
}

/// Returns whether the connection should survive it.
fn disturb(random: &mut Random, writer: &Host, reader: &Host) -> bool {
    let link = net::link(writer, reader);
    match random.below(24) {
        0..=3 => _ = link.loss(random.below(60) as f64 / 100.0),
        4..=6 => _ = link.latency(millis(random.below(80) as u64)).jitter(millis(20)),
        7..=9 => _ = link.bandwidth(20_000 << random.below(8)),
        10 | 11 => net::partition(writer, reader),
        12 => net::partition_one_way(writer, reader),
        13 => net::partition_one_way(reader, writer),
        14..=17 => net::heal_all(),
        18 => net::hold(writer, reader),
        19 | 20 => net::release_all(),
        fault => {
            if fault == 21 {
                writer.crash()
            } else {
                writer.power_cut()
            }
            if random.below(2) == 0 {
                writer.restart();
            }
            return false;
        }
    }
    true
}

/// No two windows of the stream look alike, so a gap or a repeat shows.
static STREAM: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
    let mut random = Random(0);
    (0..LENGTH).map(|_| random.below(256) as u8).collect()
});

fn write(mut stream: TcpStream, written: &Cell<usize>, mut random: Random) {
    while written.get() < LENGTH {
        let start = written.get();
        written.set(LENGTH.min(start + 1 + random.below(10_000)));
        if stream.write_all(&STREAM[start..written.get()]).is_err() {
            return;
        }
        std::thread::sleep(millis(random.below(60) as u64));
    }
}

fn read(mut stream: TcpStream, written: &Cell<usize>, mut random: Random) -> Ending {
    stream.set_read_timeout(Some(seconds(200))).unwrap();
    let (mut position, mut buffer) = (0, [0; 20_000]);
    loop {
        match stream.read(&mut buffer[..1 + random.below(20_000)]) {
            Ok(0) if position == LENGTH => return Ending::Complete,
            Ok(0) => return Ending::CutShort,
            Ok(count) => {
                assert!(position + count <= written.get(), "read more than was written");
                assert!(
                    buffer[..count] == STREAM[position..][..count],
                    "wrong bytes at {position}"
                );
                position += count;
            }
            // Speaking to a writer that has lost power and restarted draws a reset.
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {
                _ = stream.write(b"?");
                let is_reset = stream
                    .read(&mut [0])
                    .is_err_and(|e| e.raw_os_error() == Some(libc::ECONNRESET));
                return if is_reset { Ending::Failed } else { Ending::Silent };
            }
            Err(_) => return Ending::Failed,
        }
    }
}
