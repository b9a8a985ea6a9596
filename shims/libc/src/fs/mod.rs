//! The functions on files that are more than one system call.

mod arguments;
mod directories;
mod stdio;
mod temporary;
mod unmodelled;
mod wrappers;

/// Defines doors that take a path. The body runs if it leads onto a disk, and gives a `Result`.
macro_rules! path_doors {
    ($(
        fn $name:ident($($arg:ident: $type:ty),* $(,)?) -> $result:ty
        where $entry:pat = $path:ident $body:block
    )*) => {$crate::real::door! {$(
        fn $name($($arg: $type),*) -> $result {
            match $path.resolve() {
                Ok(sim_os::fs::Resolved::Real(detour)) => {
                    let $path = $path.or(detour.as_ref());
                    // SAFETY: the caller's own call, with a path that means the same.
                    unsafe { $name::real($($arg),*) }
                }
                Ok(sim_os::fs::Resolved::Disk($entry)) => $crate::real::answer($body),
                Err(errno) => $crate::real::refuse(errno),
            }
        }
    )*}};
}
use path_doors;
