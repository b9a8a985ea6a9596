//! Blocking and thread-locals, on fibers and on the real threads that stand in for them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim_kernel::task::{self, Spawn};
use sim_kernel::timer::Timer;
use sim_kernel::{Cause, Config, Cpu, End, Order, Outcome, Pool, Time, clock, cpu, host, thread};

const MS: Duration = Duration::from_millis(1);

thread_local! {
    static LOCAL: Cell<u32> = const { Cell::new(7) };
}

/// Runs `body` on both kinds of thread, which must agree.
fn on_both<F: Future>(cpu: Cpu, body: impl Fn() -> F) -> Outcome<F::Output> {
    let run =
        |real_threads| sim_kernel::run(Config { cpu, real_threads, ..Config::default() }, &body);
    let (fibers, threads) = (run(false), run(true));
    assert_eq!(fibers.digest, threads.digest, "{:?}", threads.result.err());
    fibers
}

fn start(name: &str, cores: usize) -> sim_kernel::HostId {
    let id = host::add(name, cores).unwrap();
    host::start(id);
    id
}

#[test]
fn a_blocked_poll_keeps_its_thread_locals_while_others_run() {
    let outcome = on_both(Cpu::Seeded, || async {
        let db = start("db", 2);
        let sleeper = |value| {
            Spawn::new().host(db).spawn(async move {
                assert_eq!(LOCAL.replace(value), 7);
                thread::sleep(10 * MS);
                LOCAL.get()
            })
        };
        let (one, two) = (sleeper(1), sleeper(2));
        (one.await.unwrap(), two.await.unwrap(), LOCAL.get())
    });
    assert_eq!(outcome.result.unwrap(), (1, 2, 7));
    assert!(outcome.elapsed < 11 * MS);
}

#[test]
fn a_new_thread_has_fresh_thread_locals_and_runs_its_exit_hooks() {
    let outcome = on_both(Cpu::Free, || async {
        let exits = Rc::new(RefCell::new(Vec::new()));
        for round in 0..3 {
            let exits = exits.clone();
            let handle = thread::spawn(thread::Options::default(), move || {
                assert_eq!(LOCAL.replace(round), 7);
                assert!(thread::stack().contains(&(&raw const round).addr()));
                thread::at_exit(move || exits.borrow_mut().push(LOCAL.get()));
            });
            handle.await.unwrap();
        }
        exits.take()
    });
    assert_eq!(outcome.result.unwrap(), [0, 1, 2]);
}

#[test]
fn a_blocked_poll_stalls_its_worker_unless_it_releases_it() {
    for (release, expected) in [(false, 10 * MS), (true, MS)] {
        let outcome = on_both(Cpu::Free, || async {
            let ticker = task::spawn(async {
                Timer::at(Time::ZERO + MS).await;
                clock::now()
            });
            if release {
                thread::release_worker();
            }
            thread::sleep(10 * MS);
            ticker.await.unwrap().since_start()
        });
        assert_eq!(outcome.result.unwrap(), expected);
    }
}

#[test]
fn a_driven_pool_runs_only_when_driven_and_in_order() {
    let outcome = on_both(Cpu::Seeded, || async {
        let (pool, order) = (Pool::driven(Order::Fifo), Rc::new(RefCell::new(Vec::new())));
        for number in 0..4 {
            let order = order.clone();
            Spawn::new().pool(&pool).spawn(async move { order.borrow_mut().push(number) });
        }
        let stuck = Spawn::new().pool(&pool).spawn(std::future::pending::<()>());
        Timer::after(MS).await;
        assert!(order.borrow().is_empty());
        while pool.poll_next() {}
        pool.shutdown();
        assert!(stuck.await.unwrap_err().is_cancelled());
        order.take()
    });
    assert_eq!(outcome.result.unwrap(), [0, 1, 2, 3]);
}

#[test]
fn a_crash_ends_blocked_threads_without_running_them() {
    let outcome = on_both(Cpu::Seeded, || async {
        let (db, ran) = (start("db", 2), Rc::new(Cell::new(false)));
        let spawn = |wait: fn(Duration)| {
            let ran = ran.clone();
            Spawn::new().host(db).spawn(async move {
                wait(10 * MS);
                ran.set(true);
            })
        };
        let handles = [spawn(thread::sleep), spawn(cpu::spend)];
        Timer::after(MS).await;
        host::stop(db, End::Crash);
        for handle in handles {
            assert!(handle.await.unwrap_err().is_cancelled());
        }
        Timer::after(20 * MS).await;
        ran.get()
    });
    assert!(!outcome.result.unwrap());
}

#[test]
fn a_deadlock_says_where_a_thread_is_blocked() {
    let wait = || thread::block_on("nothing", None, std::future::pending::<()>());
    let outcome = on_both(Cpu::Seeded, || thread::spawn(thread::Options::default(), wait));
    let Cause::Deadlock(waiters) = outcome.result.unwrap_err().cause else { panic!() };
    assert_eq!(waiters.len(), 2);
    assert!(waiters[1].state.as_ref().unwrap().starts_with("blocked, waits for nothing"));
}

#[test]
fn a_real_thread_can_join_the_ambient_simulation() {
    let guest = || {
        sim_kernel::ambient::join();
        let before = clock::now();
        let task = task::spawn(Timer::after(Duration::from_secs(3600)));
        thread::block_on("a task", None, task).unwrap().unwrap();
        clock::now() - before
    };
    for guest in [std::thread::spawn(guest), std::thread::spawn(guest)] {
        assert!(guest.join().unwrap() >= Duration::from_secs(3600));
    }
}
