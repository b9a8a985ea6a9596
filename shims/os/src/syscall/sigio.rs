//! `O_ASYNC`: a file that sends `SIGIO` whenever it becomes ready.

use std::sync::Arc;
use std::task::{Wake, Waker};

use libc::pid_t;
use sim_kernel::{HostId, host};

use crate::fd::{OpenFile, Ready, Status, WatchKey};
use crate::signal::Info;
use crate::with;

/// A process, or if negative a process group.
struct Owner(HostId, pid_t);

impl Wake for Owner {
    fn wake(self: Arc<Self>) {
        let Self(host, id) = *self;
        let all = with(|os| os.processes.of_host(host));
        for process in all.iter().filter(|it| id == it.pid || id == -it.family.group.get()) {
            process.send(Info::new(libc::SIGIO, libc::SI_KERNEL));
        }
    }
}

/// To be called when the flags or the owner of `file` have changed.
pub(super) fn update(file: &OpenFile) {
    let (Some(readiness), id) = (file.readiness(), file.owner.get()) else { return };
    if id != 0 && file.status().contains(Status::ASYNC) {
        let waker = Waker::from(Arc::new(Owner(host::current(), id)));
        readiness.subscribe(WatchKey::of(file), Ready::IN | Ready::OUT, &waker);
    } else {
        readiness.unwatch(WatchKey::of(file));
    }
}
