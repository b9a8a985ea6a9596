//! A running fingerprint of everything that has happened.

use crate::context::sim;

#[derive(Clone, Copy)]
pub(crate) struct Digest(pub(crate) u64);

impl Digest {
    pub(crate) const START: Digest = Digest(0x243f_6a88_85a3_08d3);

    /// Each round is a bijection of the state, so one difference is never lost on its own.
    #[inline]
    pub(crate) fn fold(&mut self, value: u64) {
        let mixed = (self.0 ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        self.0 = mixed ^ (mixed >> 29);
    }
}

/// The fingerprint of the run so far.
pub fn digest() -> u64 {
    sim().world().digest.0
}

/// Mixes `value` into the digest.
#[inline]
pub fn fold(value: u64) {
    sim().world().digest.fold(value);
}
