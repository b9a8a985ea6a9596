//! The options that build the same binary again.
//!
//! Features and the profile decide the binary, and with it every address. So does the choice of
//! packages, because cargo unifies features over it.

use std::env;
use std::path::Path;

use super::{CargoArgs, Verb};

const BUILD_OPTIONS: &[&str] = &[
    "--package",
    "--workspace",
    "--all",
    "--exclude",
    "--features",
    "--all-features",
    "--no-default-features",
    "--release",
    "--target",
    "--ignore-rust-version",
    "--offline",
    "--locked",
    "--frozen",
    "-Z",
];

/// `cargo`, with the `+toolchain` that was typed, if one was.
pub fn program() -> Vec<String> {
    let is_typed = env::var("RUSTUP_TOOLCHAIN_SOURCE").is_ok_and(|source| source == "cli");
    let toolchain = env::var("RUSTUP_TOOLCHAIN").ok().filter(|_| is_typed);
    ["cargo".to_owned()].into_iter().chain(toolchain.map(|name| format!("+{name}"))).collect()
}

impl CargoArgs {
    /// The options that [`paths`](Self::paths) gives anew.
    pub const PATHS: &[&str] = &["--manifest-path", "--target-dir", "--config"];

    /// The options that name files, as typed in `directory`, made to work from any other.
    pub fn paths(&self, directory: &Path) -> Vec<String> {
        let absolute = |path: &Path| directory.join(path).display().to_string();
        let mut words = Vec::new();
        let mut option = |name: &str, value| words.extend([name.to_owned(), value]);

        // The manifest that cargo starts from decides the packages that it selects by default.
        let mut nearest = directory.ancestors().map(|folder| folder.join("Cargo.toml"));
        let manifest = self.value("--manifest-path").map(Into::into);
        if let Some(manifest) = manifest.or_else(|| nearest.find(|path| path.is_file())) {
            option("--manifest-path", absolute(&manifest));
        }
        for folder in self.values("--target-dir") {
            option("--target-dir", absolute(folder.as_ref()));
        }
        for config in self.values("--config") {
            let is_file = directory.join(config).is_file();
            option("--config", if is_file { absolute(config.as_ref()) } else { config.into() });
        }
        words
    }

    /// The other options that bear on the build, as `verb` takes them.
    pub fn build_options(&self, verb: Verb) -> Vec<String> {
        let default = (self.verb == Verb::Bench).then_some("bench");
        let profile = self.value(self.verb.profile_option()).or(default);
        let profile = profile.into_iter().flat_map(|name| [verb.profile_option(), name]);
        profile.map(str::to_owned).chain(self.only(BUILD_OPTIONS)).collect()
    }
}

impl Verb {
    /// Nextest has profiles of its own.
    fn profile_option(self) -> &'static str {
        if self == Self::Nextest { "--cargo-profile" } else { "--profile" }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cargo::args::tests::parse;

    #[test]
    fn what_decides_the_build_is_kept_and_the_choice_of_tests_is_not() {
        let line = "-qr --test api -vp shop --features=a,b orders -Zbuild-std -F c -- --locked";
        assert_eq!(
            parse(Verb::Test, line).build_options(Verb::Test).join(" "),
            "--release --package shop --features a,b -Z build-std --features c"
        );
    }

    #[test]
    fn the_profile_is_cargos_and_not_nextests() {
        let nextest = parse(Verb::Nextest, "--profile ci --cargo-profile fast");
        assert_eq!(nextest.build_options(Verb::Test), ["--profile", "fast"]);
        assert_eq!(nextest.build_options(Verb::Nextest), ["--cargo-profile", "fast"]);
        assert_eq!(parse(Verb::Bench, "x").build_options(Verb::Test), ["--profile", "bench"]);
    }

    #[test]
    fn paths_work_from_any_directory() {
        let package = env!("CARGO_MANIFEST_DIR");
        let args = parse(Verb::Test, "--target-dir out --config lib.rs --config a=1");
        assert_eq!(
            args.paths(&Path::new(package).join("src")).join(" ").replace(package, "@"),
            "--manifest-path @/Cargo.toml --target-dir @/src/out --config @/src/lib.rs --config a=1"
        );
        let args = parse(Verb::Test, "--manifest-path x/Cargo.toml");
        assert_eq!(args.paths("/a b".as_ref()), ["--manifest-path", "/a b/x/Cargo.toml"]);
    }
}
