//! System V shared memory.

use std::rc::Rc;

use libc::{c_int, key_t};
use sim_os::fd::{Errno, Result};
use sim_os::fs::Mapping;
use sim_os::process::PROGRAM_USER as USER;

use super::mapping;
use crate::machine::Machine;
use crate::space::Segment;
use crate::traced::Traced;

pub(super) fn shmget(caller: &Traced, key: key_t, bytes: u64, flags: c_int) -> Result<u64> {
    const NEW_ONLY: c_int = libc::IPC_CREAT | libc::IPC_EXCL;
    let machine = &caller.program.machine;
    let mut segments = machine.segments.borrow_mut();
    let is_private = key == libc::IPC_PRIVATE;
    match segments.iter().find(|(_, segment)| !is_private && segment.key.get() == key) {
        Some(_) if flags & NEW_ONLY == NEW_ONLY => return Err(Errno(libc::EEXIST)),
        Some((_, segment)) if bytes > segment.bytes => return Err(Errno::INVAL),
        Some((&id, _)) => return Ok(id as u64),
        None if !is_private && flags & libc::IPC_CREAT == 0 => return Err(Errno(libc::ENOENT)),
        None if flags & libc::SHM_HUGETLB != 0 => return Err(Errno(libc::ENOMEM)),
        None => {}
    }
    let segment = Segment {
        key: key.into(),
        bytes,
        mode: flags as u16 & 0o777,
        creator: caller.program.process.pid,
        memory: Mapping::anonymous(bytes as usize)?,
        is_removed: false.into(),
    };
    machine.last_segment.update(|last| last + 1);
    segments.insert(machine.last_segment.get(), Rc::new(segment));
    Ok(machine.last_segment.get() as u64)
}

pub(super) fn shmat(caller: &Traced, id: c_int, mut address: u64, flags: c_int) -> Result<u64> {
    let segment = find(&caller.program.machine, id)?;
    let when = |flag, value: c_int| if flags & flag != 0 { value } else { 0 };
    let protection = libc::PROT_READ
        | (libc::PROT_WRITE - when(libc::SHM_RDONLY, libc::PROT_WRITE))
        | when(libc::SHM_EXEC, libc::PROT_EXEC);
    address &= !(when(libc::SHM_RND, 4095) as u64);
    let placement = match address {
        0 => 0,
        _ if flags & libc::SHM_REMAP != 0 => libc::MAP_FIXED,
        _ => libc::MAP_FIXED_NOREPLACE,
    };
    let arguments =
        [address, segment.bytes, protection as u64, (libc::MAP_SHARED | placement) as u64, 0, 0];
    let address =
        mapping::map(caller, arguments, segment.memory.clone()).map_err(|_| Errno::INVAL)?;
    caller.program.space().segments.borrow_mut().insert(address, segment);
    Ok(address)
}

pub(super) fn shmdt(caller: &Traced, address: u64) -> Result<u64> {
    let bytes = caller.program.space().segments.borrow().get(&address).ok_or(Errno::INVAL)?.bytes;
    mapping::munmap(caller, address, bytes)
}

pub(super) fn shmctl(caller: &Traced, id: c_int, command: c_int, out: u64) -> Result<u64> {
    let segment = find(&caller.program.machine, id)?;
    match command {
        libc::IPC_RMID => {
            segment.key.set(libc::IPC_PRIVATE);
            segment.is_removed.set(true);
        }
        libc::IPC_STAT => {
            // A `shmid_ds`. The host holds one reference, and this call another.
            let (mut status, attached) = ([0u32; 28], Rc::strong_count(&segment) - 2);
            let permissions =
                [segment.key.get() as u32, USER, USER, USER, USER, segment.mode.into()];
            status[..6].copy_from_slice(&permissions);
            status[12..14].copy_from_slice(&[segment.bytes as u32, (segment.bytes >> 32) as u32]);
            (status[20], status[22]) = (segment.creator as u32, attached as u32);
            caller.put(out, &status)?;
        }
        libc::SHM_LOCK | libc::SHM_UNLOCK => {}
        _ => return Err(caller.unsupported(format_args!("`shmctl` with the command {command}"))),
    }
    Ok(0)
}

fn find(machine: &Machine, id: c_int) -> Result<Rc<Segment>> {
    let mut segments = machine.segments.borrow_mut();
    segments.retain(|_, segment| !segment.is_removed.get() || Rc::strong_count(segment) > 1);
    segments.get(&id).cloned().ok_or(Errno::INVAL)
}
