use std::ffi::{CStr, CString};
use std::os::fd::AsRawFd;

use sim_os::signal::{Action, Info, Set, Stack};

use super::*;

fn launch(path: &CStr) -> Result<Tracee, LaunchError> {
    let (arguments, environment) = (&[path.to_owned()], &[CString::from(c"A=1")]);
    thread_local!(static TRACER: Rc<Tracer> = Tracer::new().unwrap());
    let file = std::fs::File::open(path.to_str().unwrap()).unwrap();
    let image =
        Image { file: file.as_raw_fd(), path, arguments, environment, random: [7; 16], user: 1000 };
    TRACER.with(|tracer| Tracee::launch(tracer, &image))
}

fn real_state(tracee: &Tracee, file: &str) -> String {
    format!("/proc/{}/{file}", tracee.pid().unwrap())
}

#[test]
fn a_tracee_starts_sealed_and_without_descriptors() {
    let tracee = launch(c"/bin/sh").unwrap();
    assert_eq!(std::fs::read_dir(real_state(&tracee, "fd")).unwrap().count(), 0);
    let status = std::fs::read_to_string(real_state(&tracee, "status")).unwrap();
    assert!(status.contains("Seccomp:\t2"), "{status}");
}

#[test]
fn a_call_at_which_it_stops_is_not_made() {
    let tracee = launch(c"/bin/sh").unwrap();
    tracee.tracer().stub.lend(b"/dev/null\0");
    // The second instruction from the end of the vDSO's code is a `syscall` like any other.
    let mut code = [0; 4096];
    tracee.read(stub::BASE, &mut code).unwrap();
    let syscall = code.windows(3).position(|bytes| bytes == [0x0f, 0x05, 0xc3]).unwrap();
    let attempt = |number: c_long, arguments: [u64; 4]| {
        tracee.change_registers(|r| {
            (r.rip, r.rax) = (stub::BASE + syscall as u64, number as u64);
            [r.rdi, r.rsi, r.rdx, r.r10] = arguments;
        });
        matches!(tracee.resume(Duration::MAX).unwrap(), Stop::Call(call) if call.number == number)
    };
    assert!(attempt(libc::SYS_open, [SCRATCH, 0, 0, 0]));
    assert!(attempt(libc::SYS_socket, [libc::AF_UNIX as u64, libc::SOCK_STREAM as u64, 0, 0]));
    assert!(attempt(libc::SYS_mmap, [0, 4096, 1, libc::MAP_PRIVATE as u64]));
    assert!(attempt(libc::SYS_madvise, [0, 0, libc::MADV_REMOVE as u64, 0]));
    assert!(attempt(libc::SYS_getpid, [0; 4]));
    assert_eq!(std::fs::read_dir(real_state(&tracee, "fd")).unwrap().count(), 0);
}

#[test]
fn two_launches_have_the_same_addresses() {
    let [first, second] = [(); 2].map(|()| launch(c"/bin/sh").unwrap().registers());
    assert_eq!((first.rip, first.rsp), (second.rip, second.rsp));
}

#[test]
fn a_duplicate_shares_memory_only_if_asked() {
    let tracee = launch(c"/bin/sh").unwrap();
    let [thread, child] = [true, false].map(|shares| tracee.duplicate(shares).unwrap());
    let rsp = tracee.registers().rsp;
    tracee.write(rsp, &[9]).unwrap();
    assert_eq!([&thread, &child].map(|other| other.read_words(rsp).unwrap()), [[9], [1]]);
    tracee.kill();
    assert_eq!(thread.inject([Call::new(libc::SYS_sched_yield, [])]).unwrap(), [0]);
}

#[test]
fn a_handler_gets_a_frame_and_gives_the_registers_back() {
    let tracee = launch(c"/bin/sh").unwrap();
    let before = tracee.change_registers(|r| (r.rip, r.rsp, std::mem::replace(&mut r.r12, 5)));
    let (action, stack) =
        (Action { handler: 1, restorer: 2, ..Action::default() }, Stack::default());
    let frame = Frame { action, info: Info::new(10, 0), mask: Set(3), stack, switch_to: None };
    tracee.enter_handler(&frame).unwrap();
    let inside = tracee.registers();
    assert_eq!((inside.rip, inside.rdi, inside.rsp % 16), (1, 10, 8));
    assert_eq!(tracee.read_words(inside.rsp).unwrap(), [2]);

    tracee.change_registers(|r| (r.rsp, r.r12) = (r.rsp + 8, 0));
    assert_eq!(tracee.leave_handler().unwrap(), (Set(3), stack));
    let after = tracee.registers();
    assert_eq!((after.rip, after.rsp, after.r12), (before.0, before.1, 5));
}

#[test]
fn a_file_that_is_no_program_is_an_error_of_exec() {
    let Err(LaunchError::Exec(error)) = launch(c"/etc/passwd") else { panic!() };
    assert_eq!(error.kind(), io::ErrorKind::PermissionDenied);
}
