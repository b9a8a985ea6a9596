//! `sim::history`.

use std::time::Duration;

use sim::history::{History, Model};

#[derive(Clone, PartialEq, Eq, Hash)]
struct Register(u32);

#[derive(Debug)]
enum Op {
    Get(char),
    Put(char, u32),
}

impl Model for Register {
    type Op = Op;
    type Answer = u32;

    fn apply(&mut self, op: &Op) -> u32 {
        if let Op::Put(_, value) = *op {
            self.0 = value;
        }
        self.0
    }

    fn key(&(Op::Get(key) | Op::Put(key, _)): &Op) -> impl Ord {
        key
    }
}

fn verdict<M: Model>(initial: M, record: impl AsyncFnOnce(&History<M>)) -> Result<(), String> {
    let body = || async {
        let history = History::new(initial);
        record(&history).await;
    };
    sim::Builder::new().cpu(sim::Cpu::Free).run(body).map_err(|failure| failure.to_string())
}

#[test]
fn the_report_has_only_the_calls_to_blame() {
    let report = verdict(Register(0), async |history| {
        for value in 1..=30 {
            history.begin(Op::Put('a', value)).end(value);
            history.begin(Op::Get('b')).end(0);
            sim::sleep(Duration::from_secs(1)).await;
        }
        let reader = history.clone();
        let read = async move { reader.begin(Op::Get('a')).end(29) };
        sim::host("reader").start().spawn(read).await.unwrap();
        history.begin(Op::Put('a', 31)).end(31);
        history.check();
    });
    let report = report.unwrap_err();
    let calls: Vec<_> =
        report.lines().filter(|line| line.contains(" -> ")).map(str::trim).collect();
    assert!(report.contains("histories.rs:") && report.contains("these 3 of 32 calls"), "{report}");
    let expected = [
        r#"28.000000s to 28.000000s  on "test": Put('a', 29) -> 29"#,
        r#"29.000000s to 29.000000s  on "test": Put('a', 30) -> 30"#,
        r#"30.000000s to 30.000000s  on "reader": Get('a') -> 29"#,
    ];
    assert_eq!(calls, expected);
}

#[test]
fn the_call_of_a_client_that_crashed_takes_effect_at_most_once() {
    let reads = |values: &'static [u32]| {
        verdict(Register(0), async |history| {
            let (client, recorder) = (sim::host("client").start(), history.clone());
            client.spawn(async move {
                let _call = recorder.begin(Op::Put('a', 1));
                std::future::pending::<()>().await;
            });
            sim::sleep(Duration::from_secs(1)).await;
            client.crash();
            values.iter().for_each(|&value| history.begin(Op::Get('a')).end(value));
        })
    };
    assert_eq!([reads(&[0, 0]), reads(&[0, 1]), reads(&[1, 1])], [Ok(()), Ok(()), Ok(())]);
    assert!(reads(&[1, 0]).unwrap_err().contains("is not linearizable"));
}

#[test]
fn a_call_that_was_refused_has_no_effect_and_a_forgotten_check_is_made() {
    let report = verdict(Register(0), async |history| {
        history.begin(Op::Put('a', 1)).refused();
        history.begin(Op::Get('a')).end(1);
    });
    assert!(report.unwrap_err().contains("Get('a') -> 1"));
}

#[test]
fn a_history_is_checked_whoever_holds_it_at_the_end() {
    let body = async || {
        let history = History::new(Register(0)).clone();
        sim::host("client").start().spawn(async move {
            history.begin(Op::Get('a')).end(1);
            std::future::pending::<()>().await;
        });
        sim::sleep(std::time::Duration::from_secs(1)).await;
    };
    let report = sim::Builder::new().run(body).unwrap_err().to_string();
    assert!(report.contains("Get('a') -> 1"), "{report}");
}

#[test]
fn a_history_that_cannot_be_decided_does_not_pass() {
    #[derive(Clone, PartialEq, Eq, Hash)]
    struct Sum(u64);

    impl Model for Sum {
        type Op = u64;
        type Answer = u64;

        fn apply(&mut self, amount: &u64) -> u64 {
            self.0 = self.0.saturating_add(*amount).min(3);
            self.0
        }
    }
    let report = verdict(Sum(0), async |history| {
        (0..4_000).for_each(|_| drop(history.begin(1)));
        history.begin(0).end(9);
    });
    assert!(report.unwrap_err().contains("too many orders to try"));
}
