//! Finding the user's own line in a backtrace.

use std::backtrace::Backtrace;
use std::path::Path;

use crate::outside;

/// The innermost frame of the calling thread that is the user's own.
pub(crate) fn users_line() -> Option<String> {
    outside(|| {
        let backtrace = format!("{:#}", Backtrace::force_capture());
        // A backtrace runs on from the thread's own stack into that of whoever started the run.
        let own = backtrace.lines().take_while(|line| !line.contains("abort_on_panic"));
        let mut files = own.filter_map(|line| line.trim_start().strip_prefix("at "));
        files.find(|file| !is_library(file)).map(str::to_owned)
    })
}

fn is_library(file: &str) -> bool {
    const LIBRARIES: [&str; 6] =
        ["/rustc/", "/rustlib/", "/registry/src/", "/git/checkouts/", "/vendor/", "/sim/swap/"];
    // Our crates are this one's siblings, wherever they were vendored. A checkout also has `shims`.
    let siblings = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    let is_ours = siblings.is_some_and(|folder| {
        [folder, &folder.with_file_name("shims")]
            .iter()
            .any(|ours| Path::new(file).starts_with(ours))
    });
    !file.contains(".rs:") || is_ours || LIBRARIES.iter().any(|part| file.contains(part))
}
