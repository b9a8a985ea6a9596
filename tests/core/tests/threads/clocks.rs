//! Clocks, entropy and identity.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::hash::{BuildHasher, RandomState};
use std::ptr::null_mut;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use libc::*;

use crate::{MS, errno};

both! {
    fn bad_arguments_get_linuxs_errors() {
        let mut time = timespec { tv_sec: 0, tv_nsec: 1_000_000_000 };
        let mut bytes = [0u8; 257];
        unsafe {
            assert_eq!((nanosleep(&time, null_mut()), errno()), (-1, EINVAL));
            assert_eq!(clock_nanosleep(CLOCK_MONOTONIC, 0, &time, null_mut()), EINVAL);
            assert_eq!((clock_gettime(999, &mut time), errno()), (-1, EINVAL));
            assert_eq!((getrandom(bytes.as_mut_ptr().cast(), 1, 0x100), errno()), (-1, EINVAL));
            assert_eq!((getentropy(bytes.as_mut_ptr().cast(), 257), errno()), (-1, EIO));
            assert_eq!((gethostname(bytes.as_mut_ptr().cast(), 1), errno()), (-1, ENAMETOOLONG));
        }
    }

    fn the_ways_to_read_the_wall_clock_agree() {
        let seconds = || SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() as i64;
        let mut fine = timespec { tv_sec: 0, tv_nsec: 0 };
        let mut coarse = timeval { tv_sec: 0, tv_usec: 0 };
        let before = seconds();
        let whole = unsafe {
            syscall(SYS_clock_gettime, CLOCK_REALTIME, &mut fine);
            gettimeofday(&mut coarse, null_mut());
            time(null_mut())
        };
        let between = before - 1..=seconds();
        assert!([fine.tv_sec, coarse.tv_sec, whole].iter().all(|read| between.contains(read)));
    }

    fn a_spin_on_the_clock_ends() {
        let start = Instant::now();
        while start.elapsed() < MS {}
    }

    fn threads_share_a_pid_and_differ_in_tid() {
        let ids = || unsafe { (std::process::id(), gettid(), syscall(SYS_gettid)) };
        let (ours, theirs) = (ids(), std::thread::spawn(ids).join().unwrap());
        assert_eq!((ours.0, ours.1.into()), (theirs.0, ours.2));
        assert_ne!(ours.1, theirs.1);
    }
}

/// Entropy by every way that a crate may ask for it.
fn entropy() -> [u64; 5] {
    type GetRandom = unsafe extern "C" fn(*mut u64, usize, c_uint) -> isize;
    let [mut a, mut b, mut c, mut d] = [0u64; 4];
    unsafe {
        getrandom((&raw mut a).cast(), 8, 0);
        getentropy((&raw mut b).cast(), 8);
        syscall(SYS_getrandom, &mut c, 8usize, 0);
        let looked_up = dlsym(RTLD_DEFAULT, c"getrandom".as_ptr());
        std::mem::transmute::<*mut c_void, GetRandom>(looked_up)(&mut d, 8, 0);
    }
    [a, b, c, d, RandomState::new().hash_one(0)]
}

#[test]
fn entropy_and_ids_follow_the_seed() {
    let run = |seed| {
        let body = || async { (entropy(), std::process::id(), Instant::now(), SystemTime::now()) };
        sim::Builder::new().seed(seed).run(body).unwrap()
    };
    assert_eq!(run(1), run(1));
    assert!(run(1).0.iter().zip(run(2).0).all(|(one, other)| *one != other));
}

#[sim::test(seeds = 1, cpu = "free")]
async fn the_clocks_show_virtual_time() {
    let start = Instant::now();
    std::thread::sleep(Duration::from_secs(90));
    assert_eq!(start.elapsed(), Duration::from_secs(90));
    assert_eq!(SystemTime::now(), UNIX_EPOCH + Duration::from_secs(1_798_761_600 + 90));
}

#[sim::test(seeds = 1)]
async fn a_host_has_its_own_name_cores_and_pid() {
    let describe = async {
        let mut name = [0; 64];
        unsafe { gethostname(name.as_mut_ptr(), name.len()) };
        let name = unsafe { std::ffi::CStr::from_ptr(name.as_ptr()) }.to_owned();
        let cores = std::thread::available_parallelism().unwrap().get();
        (name, cores, unsafe { sysconf(_SC_NPROCESSORS_ONLN) }, std::process::id())
    };
    let (name, cores, online, pid) =
        sim::host("db").cores(67).start().spawn(describe).await.unwrap();
    assert_eq!((&*name, cores, online), (c"db", 67, 67));
    assert_ne!(pid, std::process::id());
}

#[test]
#[cfg(target_arch = "x86_64")]
fn the_random_device_of_cpp_follows_the_seed() {
    unsafe extern "C" {
        #[link_name = "_ZNSt13random_device9_M_getvalEv"]
        safe fn draw(device: usize) -> u32;
    }
    let run = |seed| sim::Builder::new().seed(seed).run(|| async { draw(0) }).unwrap();
    assert!(run(1) == run(1) && run(1) != run(2));
}
