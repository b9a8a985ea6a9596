//! Finding the user's own line in a backtrace.

use std::backtrace::Backtrace;
use std::path::Path;

use sim_image::Image;

use crate::outside;

/// The innermost frame that is the user's own, and the module that it has called.
pub(crate) struct Call {
    pub(crate) line: String,
    pub(crate) module: Option<String>,
}

/// The calling thread's [`Call`], in the frames below the one named `root`.
pub(crate) fn users_call(root: &str) -> Option<Call> {
    find_call(&outside(Backtrace::force_capture), root)
}

/// A thread's outermost frame. A backtrace runs on from there into whoever started the run.
pub(crate) const THREAD_ROOT: &str = "abort_on_panic";

pub(crate) fn find_call(backtrace: &Backtrace, root: &str) -> Option<Call> {
    outside(|| {
        // Each image would read the debug information anew.
        let (text, mut callee) = (Image::ORIGINAL.run(|| format!("{backtrace:#}")), None);
        let own = text.lines().take_while(|line| !line.contains(root));
        for file in own.filter_map(|line| line.trim_start().strip_prefix("at ")) {
            if !is_library(file) {
                return Some(Call { line: file.to_owned(), module: callee.and_then(module_of) });
            } else if !file.contains("/rustc/") && !file.contains("/rustlib/") {
                callee = Some(file);
            }
        }
        None
    })
}

/// Goes by the file, since without full debug information a function may be just `{async_fn#0}`.
fn module_of(file: &str) -> Option<String> {
    let (package, path) = file.rsplit_once(".rs:")?.0.rsplit_once("/src/")?;
    let words = package.rsplit('/').next()?.split('-');
    let name: Vec<_> =
        words.take_while(|word| !word.starts_with(|c: char| c.is_ascii_digit())).collect();
    let path = path.split('/').filter(|part| !matches!(*part, "mod" | "lib"));
    Some(path.fold(name.join("_"), |module, part| module + "::" + part))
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
