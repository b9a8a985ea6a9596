//! Making temporary files.

use std::ffi::{c_char, c_int};
use std::{ptr, slice};

use libc::{O_CREAT, O_EXCL, O_RDWR};

use crate::real::{aliases, door, errno, refuse};

door! {
    fn mkostemps(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int {
        let flags = flags & !libc::O_ACCMODE | O_RDWR | O_CREAT | O_EXCL;
        // SAFETY: the caller gives a string that may be changed.
        unsafe { with_unused_name(template, suffix, |path| libc::open(path, flags, 0o600)) }
    }

    fn mkdtemp(template: *mut c_char) -> *mut c_char {
        // SAFETY: the caller gives a string that may be changed.
        let made = unsafe { with_unused_name(template, 0, |path| libc::mkdir(path, 0o700)) };
        if made == 0 { template } else { ptr::null_mut() }
    }

    fn mktemp(template: *mut c_char) -> *mut c_char {
        // SAFETY: the caller gives a string that may be changed.
        unsafe {
            let is_free = |path| if libc::access(path, libc::F_OK) == 0 { refuse(libc::EEXIST) } else { 0 };
            if with_unused_name(template, 0, is_free) != 0 {
                template.write(0);
            }
        }
        template
    }
}

aliases! {
    fn mkstemp(template: *mut c_char) -> c_int = mkostemps(template, 0, 0);
    fn mkstemp64(template: *mut c_char) -> c_int = mkostemps(template, 0, 0);
    fn mkostemp(template: *mut c_char, flags: c_int) -> c_int = mkostemps(template, 0, flags);
    fn mkostemp64(template: *mut c_char, flags: c_int) -> c_int = mkostemps(template, 0, flags);
    fn mkstemps(template: *mut c_char, suffix: c_int) -> c_int = mkostemps(template, suffix, 0);
    fn mkstemps64(template: *mut c_char, suffix: c_int) -> c_int = mkostemps(template, suffix, 0);
    fn mkostemps64(template: *mut c_char, suffix: c_int, flags: c_int) -> c_int =
        mkostemps(template, suffix, flags);
}

/// Fills in the `XXXXXX` before the suffix of `template` from the seed, until `create` finds the
/// name free.
///
/// # Safety
/// `template` is a C string that may be changed.
unsafe fn with_unused_name(
    template: *mut c_char,
    suffix: c_int,
    create: impl Fn(*const c_char) -> c_int,
) -> c_int {
    const BLANK: &[u8] = b"XXXXXX";
    const LETTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    // SAFETY: the caller gives a string that may be changed.
    let text: &mut [u8] =
        unsafe { slice::from_raw_parts_mut(template.cast(), libc::strlen(template) + 1) };
    let end = usize::try_from(suffix).ok().and_then(|suffix| text.len().checked_sub(suffix + 1));
    let Some(end) = end.filter(|&end| text[..end].ends_with(BLANK)) else {
        return refuse(libc::EINVAL);
    };
    loop {
        let blank = &mut text[end - BLANK.len()..end];
        sim_os::entropy::fill(blank);
        blank.iter_mut().for_each(|byte| *byte = LETTERS[usize::from(*byte) % LETTERS.len()]);
        let result = create(text.as_ptr().cast());
        if result >= 0 || errno() != libc::EEXIST {
            return result;
        }
    }
}
