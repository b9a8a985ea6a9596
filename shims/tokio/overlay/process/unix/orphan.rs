//! Reaps the children that are dropped while they run. Tokio leaves that to its driver, of which
//! there is none.

use std::io;
use std::marker::PhantomData;
use std::process::{Child, ExitStatus};

use crate::runtime::signal::Handle;

pub(crate) trait Wait {
    fn id(&self) -> u32;
    fn try_wait(&mut self) -> io::Result<Option<ExitStatus>>;
}

pub(crate) trait OrphanQueue<T> {
    fn push_orphan(&self, child: T);
}

#[derive(Debug)]
pub(crate) struct OrphanQueueImpl<T>(PhantomData<T>);

impl OrphanQueueImpl<Child> {
    pub(crate) const fn new() -> Self {
        Self(PhantomData)
    }

    pub(crate) fn push_orphan(&self, mut child: Child) {
        // This fails on a host that has crashed, whose children are gone already.
        let _ = std::thread::Builder::new().name("tokio-reaper".into()).spawn(move || child.wait());
    }

    pub(crate) fn reap_orphans(&self, driver: &Handle) {
        match *driver {}
    }
}
