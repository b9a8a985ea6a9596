//! A running fingerprint of everything that has happened.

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
