//! The devices that every Linux machine has.

use std::io::IoSlice;
use std::ops::Range;
use std::rc::Rc;

use libc::{c_int, mode_t};

use super::backing::Backing;
use super::metadata::{FileId, Metadata};
use super::node::{Node, Vnode};
use super::refuse_if;
use crate::errno::{Errno, Result};
use crate::memory::Sink;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Null,
    Zero,
    Full,
    Random,
}

#[derive(Clone)]
struct Device {
    kind: Kind,
    name: Node,
}

/// The device that `node` stands for, if it is one of those that are simulated.
pub(super) fn behind(node: &Node) -> Option<Node> {
    let is_device = node.file_type() == libc::S_IFCHR;
    let number = is_device.then(|| node.metadata())?.ok()?.represents;
    let kind = match (libc::major(number), libc::minor(number)) {
        (1, 3) => Kind::Null,
        (1, 5) => Kind::Zero,
        (1, 7) => Kind::Full,
        (1, 8 | 9) => Kind::Random,
        _ => return None,
    };
    Some(Node::new(Device { kind, name: node.clone() }))
}

impl Vnode for Device {
    fn id(&self) -> FileId {
        self.name.id()
    }

    fn file_type(&self) -> mode_t {
        libc::S_IFCHR
    }

    fn path(&self) -> Vec<u8> {
        self.name.path()
    }

    fn metadata(&self) -> Result<Metadata> {
        self.name.metadata()
    }

    fn open(&self, _: c_int) -> Result<Node> {
        Ok(Node::new(self.clone()))
    }

    fn read(&self, into: &mut Sink<'_, '_>, _: u64) -> Result<usize> {
        Ok(match self.kind {
            Kind::Null => 0,
            Kind::Random => crate::entropy::pour(into),
            // The pieces begin as zeros.
            Kind::Zero | Kind::Full => into.fill_with(|piece| piece.len()),
        })
    }

    fn write(&self, buffers: &[IoSlice<'_>], _: Option<u64>) -> Result<Range<u64>> {
        refuse_if(self.kind == Kind::Full, libc::ENOSPC)?;
        Ok(0..buffers.iter().map(|buffer| buffer.len() as u64).sum())
    }

    /// Each mapping of `/dev/zero` is fresh memory.
    fn backing(&self) -> Result<Rc<Backing>> {
        match self.kind {
            Kind::Zero => Backing::in_memory(1 << 47).map(Rc::new),
            _ => Err(Errno(libc::ENODEV)),
        }
    }
}
