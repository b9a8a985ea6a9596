//! Instructions that would reach the real machine without libc.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each call has valid arguments")]

use std::arch::x86_64::{__rdtscp, _rdtsc};
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::Instant;

use crate::MS;

fn inline_call(number: i64, [a, b, c]: [usize; 3]) -> i64 {
    let result;
    unsafe {
        std::arch::asm!(
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c,
            lateout("rcx") _, lateout("r11") _,
        )
    };
    result
}

both! {
    fn an_inline_call_blocks_and_fails_as_any_other() {
        let (reader, mut writer) = std::io::pipe().unwrap();
        let (start, mut byte) = (Instant::now(), 0_u8);
        let late = std::thread::spawn(move || (std::thread::sleep(2 * MS), writer.write_all(b"x")));
        let arguments = [reader.as_raw_fd() as usize, &raw mut byte as usize, 1];
        assert_eq!((inline_call(libc::SYS_read, arguments), byte), (1, b'x'));
        assert!(start.elapsed() >= 2 * MS && late.join().unwrap().1.is_ok());
        assert_eq!(inline_call(libc::SYS_write, arguments), -i64::from(libc::EBADF));
        assert_eq!(inline_call(libc::SYS_getpid, [0; 3]), std::process::id().into());
    }
}

#[test]
fn an_inline_call_that_is_not_simulated_fails_the_run() {
    let run = sim::Builder::new().run(|| async { inline_call(libc::SYS_msgget, [0x5151, 0, 0]) });
    assert!(run.unwrap_err().to_string().contains("`msgget` is not supported"));
}

#[test]
fn the_counter_follows_virtual_time_and_the_seed() {
    let readings = |cpu| {
        let run = sim::Builder::new().seed(3).cpu(cpu).run(|| async {
            let before = unsafe { _rdtsc() };
            sim::sleep(1_000_000 * MS).await;
            [before, unsafe { __rdtscp(&mut 0) }]
        });
        run.unwrap()
    };
    for cpu in [sim::Cpu::Free, sim::Cpu::Seeded, sim::Cpu::Measured] {
        let [before, after] = readings(cpu);
        assert_eq!((after - before) / 16_000_000_000, 1000, "{cpu:?}");
    }
    assert_eq!(readings(sim::Cpu::Seeded), readings(sim::Cpu::Seeded));
}

#[sim::test(seeds = 2, cpu = "free")]
async fn the_counter_can_be_calibrated_on_a_host_and_real_clocks_still_work() {
    let ticks_per_nano = sim::host("a").start().spawn(async {
        let (before, start) = (unsafe { _rdtsc() }, Instant::now());
        while start.elapsed() < MS / 10 {}
        (unsafe { _rdtsc() } - before) as f64 / start.elapsed().as_nanos() as f64
    });
    assert_eq!(ticks_per_nano.await.unwrap().round(), 16.0);
    assert!(sim_kernel::outside(|| Instant::now() < (std::thread::sleep(MS), Instant::now()).1));
}
