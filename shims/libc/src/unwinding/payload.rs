//! Hearing what is done with the payload of a panic, whichever allocator it came from.
//!
//! All that can be done with a `Box<dyn Any>` is to ask for its type and to drop it. So it is given
//! a vtable that tells of both.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::sync::Mutex;

use sim_image::Single;
use sim_kernel::{cpu, is_callable, outside};

use super::{Follower, Payload, Words};

/// That of `dyn Any`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Vtable {
    drop: Option<unsafe fn(*mut ())>,
    size: usize,
    align: usize,
    type_id: unsafe fn(*const ()) -> TypeId,
}

struct Trail {
    original: &'static Vtable,
    /// `None` once it has heard the end.
    follower: Option<Box<dyn Follower>>,
}

struct Watched {
    /// By the address of the payload. One that was downcast stays until its address is reused.
    trails: BTreeMap<usize, Trail>,
    /// Ours, by the address of the original.
    vtables: BTreeMap<usize, &'static Vtable>,
    /// How many payloads of no size have been given an address.
    empty: usize,
}

static WATCHED: Single<Mutex<Watched>> = Single::new(Mutex::new(Watched {
    trails: BTreeMap::new(),
    vtables: BTreeMap::new(),
    empty: 0,
}));

fn edit<R>(edit: impl FnOnce(&mut Watched) -> R) -> R {
    outside(|| edit(&mut WATCHED.lock().unwrap()))
}

/// # Safety
/// `words` are a `Box<Payload>` that is not watched.
pub(super) unsafe fn watch(words: &mut Words, follower: Box<dyn Follower>) {
    /// Where no allocation is.
    const UNMAPPED: usize = 1 << 62;
    // SAFETY: as the caller promises.
    let original = unsafe { &*std::ptr::with_exposed_provenance::<Vtable>(words[1]) };
    edit(|watched| {
        if original.size == 0 {
            watched.empty += 1;
            words[0] = UNMAPPED + (watched.empty << 29);
        }
        let ours = || &*Box::leak(Box::new(Vtable { drop: Some(dropped), type_id, ..*original }));
        let ours = *watched.vtables.entry(words[1]).or_insert_with(ours);
        words[1] = std::ptr::from_ref(ours).expose_provenance();
        watched.trails.insert(words[0], Trail { original, follower: Some(follower) });
    });
}

/// The payload is being raised. If it was watched, it gets its own vtable back.
pub(super) fn release(words: &mut Words) {
    let is_watched = edit(|watched| {
        let original = std::ptr::from_ref(watched.trails.get(&words[0])?.original).addr();
        Some(std::ptr::from_ref(watched.vtables[&original]).addr() == words[1])
    });
    if is_watched == Some(true) {
        words[1] = std::ptr::from_ref(end(words[0], false)).expose_provenance();
    }
}

/// # Safety
/// A watched payload is at `value`, and nobody is changing it.
pub(super) unsafe fn caught(value: usize) {
    let (original, Some(mut follower)) = take(value) else { return };
    let words = [value, std::ptr::from_ref(original).expose_provenance()];
    // SAFETY: as the caller promises.
    follower.caught(unsafe { &*std::mem::transmute::<Words, *const Payload>(words) });
    edit(|watched| watched.trails.insert(value, Trail { original, follower: Some(follower) }));
}

fn take(value: usize) -> (&'static Vtable, Option<Box<dyn Follower>>) {
    edit(|watched| {
        let trail = watched.trails.get_mut(&value).expect("only a watched payload has our vtable");
        (trail.original, trail.follower.take())
    })
}

fn end(value: usize, is_dropped: bool) -> &'static Vtable {
    let (original, follower) = take(value);
    if let Some(follower) = follower.filter(|_| is_callable()) {
        cpu::uncharged(|| follower.ended(is_dropped));
    }
    original
}

/// # Safety
/// `value` is a payload that is being followed.
unsafe fn type_id(value: *const ()) -> TypeId {
    // SAFETY: that is the vtable of `value`.
    unsafe { (end(value.addr(), false).type_id)(value) }
}

/// # Safety
/// `value` is a payload that is being followed, and is not used again.
unsafe fn dropped(value: *mut ()) {
    let original = end(value.addr(), true);
    edit(|watched| watched.trails.remove(&value.addr()));
    // SAFETY: that is the vtable of `value`, which is being dropped.
    original.drop.into_iter().for_each(|drop| unsafe { drop(value) });
}
