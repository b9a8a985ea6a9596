//! What a machine keeps from one boot to the next.

use std::cell::{Cell, RefCell};
use std::ffi::CString;
use std::rc::Rc;

use sim_kernel::{End, HostId, host};

use crate::clock::HostClock;
use crate::entropy::Pool;
use crate::fs::Mounts;

/// One machine. Its interfaces are in the network, which routes by them.
#[derive(Default)]
pub struct Host {
    pub clock: HostClock,
    pub entropy: Pool,
    pub mounts: Mounts,
    /// The variables that each boot is given.
    pub variables: RefCell<Vec<(CString, CString)>>,
    /// The resource limits that each boot is given.
    pub limits: RefCell<Vec<(u32, u64)>>,
    /// The last `RLIMIT_NOFILE` that one of its processes ran into.
    pub reached_descriptors: Cell<Option<u64>>,
    pub is_out_of_descriptors: Cell<bool>,
}

impl Host {
    pub fn went_down(&self, how: End) {
        self.mounts.host_went_down(how);
    }
}

/// Every host of a run, by its index. Each is made when it is first asked for.
#[derive(Default)]
pub struct Hosts(RefCell<Vec<Rc<Host>>>);

impl Hosts {
    pub fn get(&self, id: HostId) -> Rc<Host> {
        let mut all = self.0.borrow_mut();
        if all.len() <= id.index() {
            all.resize_with(id.index() + 1, Rc::default);
        }
        all[id.index()].clone()
    }

    pub fn notes(&self) -> Vec<String> {
        let all = self.0.borrow().clone();
        let out_of_descriptors = |(index, host): (_, &Rc<Host>)| {
            let (most, name) =
                (host.reached_descriptors.get()?, host::name(HostId::from_index(index)));
            Some(format!(
                "host {name:?} reached its limit of {most} descriptors, which `open_files` sets"
            ))
        };
        let of_disks = all.iter().flat_map(|host| host.mounts.notes());
        of_disks.chain(all.iter().enumerate().filter_map(out_of_descriptors)).collect()
    }
}
