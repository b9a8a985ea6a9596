//! A real `main` as a host's process.

use std::cell::RefCell;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::{env, thread};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::{Counter, SECOND};

/// Tells one client its arguments.
#[tokio::main]
async fn tell_arguments() -> std::io::Result<()> {
    let (mut client, _) = TcpListener::bind("0.0.0.0:80").await?.accept().await?;
    let arguments = tokio::spawn(async { env::args().collect::<Vec<_>>().join("|") }).await?;
    client.write_all(arguments.as_bytes()).await
}

#[sim::test(seeds = 4)]
async fn main_gets_its_arguments_at_every_boot() {
    let a = sim::host("a").args(["--id", "1"]).args(["two words", ""]).main(tell_arguments);
    let b = sim::host("b").main(tell_arguments);
    for (host, expected) in [(&a, "a|--id|1|two words|"), (&b, "b"), (&a, "a|--id|1|two words|")] {
        host.listening(80).await;
        let mut stream = TcpStream::connect((host.name(), 80)).await.unwrap();
        let mut told = String::new();
        stream.read_to_string(&mut told).await.unwrap();
        assert_eq!(told, expected);
        assert!(host.exited().await.success());
        host.restart();
    }
}

#[sim::test(seeds = 2)]
async fn the_exit_code_is_what_main_returns() {
    let error = sim::host("error").main(|| Err::<(), _>("no settings"));
    let code = sim::host("code").main(|| ExitCode::from(200));
    let panic = sim::host("panic").allow_panics().main(|| assert!(env::args().len() > 1));
    let abort = sim::host("abort").main(|| -> () { std::process::abort() });
    let statuses = tokio::join!(error.exited(), code.exited(), panic.exited(), abort.exited());
    assert_eq!([statuses.0, statuses.1, statuses.2].map(|it| it.code()), [1, 200, 101].map(Some));
    assert_eq!(statuses.3.signal(), Some(libc::SIGABRT));
}

#[sim::test(seeds = 2)]
async fn threads_end_when_main_returns() {
    let flushes = Counter::default();
    let theirs = flushes.clone();
    let host = sim::host("a").main(move || {
        assert_eq!(thread::current().name(), Some("main"));
        let flushes = theirs.clone();
        thread::spawn(move || {
            thread::sleep(SECOND);
            flushes.add();
        });
    });
    sim::sleep(SECOND * 2).await;
    assert_eq!((flushes.get(), host.is_up()), (0, false));
}

#[sim::test(seeds = 2)]
async fn mains_in_a_table_have_their_hosts_statics() {
    static BOOTS: AtomicU32 = AtomicU32::new(0);
    let mains: [fn() -> u32; 2] = [|| BOOTS.fetch_add(1, SeqCst), || BOOTS.fetch_add(2, SeqCst)];
    let seen = Rc::new(RefCell::new(Vec::new()));
    for (name, main) in ["a", "b"].into_iter().zip(mains) {
        let seen = seen.clone();
        let host = sim::host(name).main(move || seen.borrow_mut().push(main()));
        host.exited().await;
        host.restart();
        host.exited().await;
    }
    assert_eq!((seen.take(), BOOTS.load(SeqCst)), (vec![0; 4], 0));
}

#[sim::test(seeds = 2)]
#[should_panic(expected = "exited with")]
async fn an_error_from_main_fails_the_run() {
    sim::host("a").main(|| Err::<(), _>("no settings"));
    sim::sleep(SECOND).await;
}

#[sim::test(seeds = 1, statics = "shared")]
#[should_panic(expected = "`args` needs a host with statics of its own")]
async fn arguments_are_refused_where_std_is_shared() {
    sim::host("a").args(["--id"]).start();
}
