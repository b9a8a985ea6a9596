//! A `RefCell` for the kernel's hottest state. Users build the kernel without optimisation, and there
//! each borrow of std's makes eight calls.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// A value that one caller at a time may borrow.
#[derive(Default)]
pub(crate) struct Exclusive<T> {
    is_borrowed: UnsafeCell<bool>,
    value: UnsafeCell<T>,
}

/// The borrow.
pub(crate) struct Borrow<'a, T>(&'a Exclusive<T>, PhantomData<&'a mut T>);

impl<T> Exclusive<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { is_borrowed: false.into(), value: value.into() }
    }

    #[inline(always)]
    pub(crate) fn is_borrowed(&self) -> bool {
        // SAFETY: the type is not `Sync`, and no reference to the flag is ever made.
        unsafe { *self.is_borrowed.get() }
    }

    #[inline(always)]
    pub(crate) fn try_borrow(&self) -> Option<Borrow<'_, T>> {
        if self.is_borrowed() { None } else { Some(self.borrow()) }
    }

    #[inline(always)]
    #[track_caller]
    pub(crate) fn borrow(&self) -> Borrow<'_, T> {
        assert!(!self.is_borrowed(), "already borrowed");
        // SAFETY: as in `is_borrowed`.
        unsafe { *self.is_borrowed.get() = true };
        Borrow(self, PhantomData)
    }

    pub(crate) fn as_ptr(&self) -> *mut T {
        self.value.get()
    }
}

impl<T> Deref for Borrow<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: this is the only borrow.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Borrow<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only borrow.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Borrow<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: as in `is_borrowed`.
        unsafe { *self.0.is_borrowed.get() = false };
    }
}

#[cfg(test)]
#[test]
fn there_is_one_borrow_at_a_time() {
    let cell = Exclusive::new(1);
    let mut first = cell.borrow();
    *first += 1;
    assert!(cell.try_borrow().is_none());
    drop(first);
    assert_eq!(cell.try_borrow().as_deref(), Some(&2));
}
