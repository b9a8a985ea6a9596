//! Splits a cargo command line into options, so that a few can be read and all passed on.
//!
//! Nothing is validated here: an option that we do not know is cargo's to accept or refuse.

use std::ffi::OsString;

/// Why a command line cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum ArgsError {
    /// One of cargo's own arguments is not text.
    #[error("the argument {0:?} is not valid UTF-8")]
    NotUnicode(OsString),
    /// The option is the last word, or its value is empty.
    #[error("`{0}` needs a value")]
    MissingValue(String),
}

/// The cargo subcommand that the arguments are meant for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "each is the subcommand of its name")]
pub enum Verb {
    Test,
    Run,
    Nextest,
    Bench,
    Build,
    Check,
}

impl Verb {
    /// The word for it on a command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Test => "test",
            Self::Run => "run",
            Self::Nextest => "nextest",
            Self::Bench => "bench",
            Self::Build => "build",
            Self::Check => "check",
        }
    }
}

/// The options whose value may be the next word.
const TAKES_VALUE: &[&str] = &[
    "--bench",
    "--bin",
    "--cargo-profile",
    "--color",
    "--config",
    "--example",
    "--exclude",
    "--features",
    "--jobs",
    "--manifest-path",
    "--message-format",
    "--package",
    "--profile",
    "--target",
    "--target-dir",
    "--test",
    "-Z",
];

#[derive(Clone, Debug, PartialEq, Eq)]
struct Arg {
    /// An option under its long name, or a word that is no option.
    name: String,
    value: Option<String>,
    /// As typed. Letters that share a word (`-rq`) leave it with the first of them.
    words: Vec<String>,
}

/// The arguments of one cargo subcommand.
#[derive(Clone, Debug)]
pub struct CargoArgs {
    /// The subcommand.
    pub verb: Verb,
    args: Vec<Arg>,
    /// What belongs to the program or the test binaries, with its `--` if it had one.
    tail: Vec<OsString>,
}

impl CargoArgs {
    /// Reads the `words` that follow `verb`.
    pub fn parse(verb: Verb, mut words: &[OsString]) -> Result<Self, ArgsError> {
        let mut args = Vec::new();
        while let [word, rest @ ..] = words {
            let is_option = word.as_encoded_bytes().starts_with(b"-") && word != "-";
            if word == "--" || (verb == Verb::Run && !is_option) {
                break;
            }
            words = rest;
            let word = text(word)?;
            let mut found = split(word);
            match (&mut found[..], word.split_once('m')) {
                // `except` has to be able to leave it out, and keep the letters before it.
                ([first, .., last], Some((before, rest))) if last.name == "--manifest-path" => {
                    first.words.push(before.to_owned());
                    last.words.push(format!("-m{rest}"));
                }
                _ => found[0].words.push(word.to_owned()),
            }
            if let Some(last) = found.last_mut().filter(|arg| arg.lacks_value())
                && let [next, rest @ ..] = words
                && !next.as_encoded_bytes().starts_with(b"-")
            {
                words = rest;
                last.value = Some(text(next)?.to_owned());
                last.words.extend(last.value.clone());
            }
            args.extend(found);
        }
        // These two are used as paths before cargo can complain of them.
        let ours = |arg: &&Arg| ["--manifest-path", "--target-dir"].contains(&arg.name.as_str());
        match args.iter().filter(ours).find(|arg| arg.value.as_deref().is_none_or(str::is_empty)) {
            Some(arg) => Err(ArgsError::MissingValue(arg.name.clone())),
            None => Ok(Self { verb, args, tail: words.to_vec() }),
        }
    }

    /// Whether the option with this long name is there, however it was spelled.
    pub fn has(&self, name: &str) -> bool {
        self.args.iter().any(|arg| arg.name == name)
    }

    /// Every value given to it.
    pub fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        self.args.iter().filter(move |arg| arg.name == name).filter_map(|arg| arg.value.as_deref())
    }

    /// The last value given to it.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.values(name).last()
    }

    /// Only the named options, in their long form.
    pub fn only(&self, names: &[&str]) -> Vec<String> {
        let chosen = self.args.iter().filter(|arg| names.contains(&arg.name.as_str()));
        chosen.flat_map(|arg| [Some(arg.name.clone()), arg.value.clone()]).flatten().collect()
    }

    /// Everything as it was typed, but for the named long options.
    pub fn except(&self, names: &[&str]) -> Vec<OsString> {
        let kept = self.args.iter().filter(|arg| !names.contains(&arg.name.as_str()));
        kept.flat_map(|arg| &arg.words).map(OsString::from).chain(self.tail.clone()).collect()
    }
}

impl Arg {
    fn new(name: &str, value: Option<&str>) -> Self {
        Self { name: name.to_owned(), value: value.map(str::to_owned), words: Vec::new() }
    }

    fn lacks_value(&self) -> bool {
        self.value.is_none() && TAKES_VALUE.contains(&self.name.as_str())
    }
}

fn text(word: &OsString) -> Result<&str, ArgsError> {
    word.to_str().ok_or_else(|| ArgsError::NotUnicode(word.clone()))
}

/// The options in one word: at least one.
fn split(word: &str) -> Vec<Arg> {
    match word.strip_prefix('-') {
        None | Some("") => vec![Arg::new(word, None)],
        Some(long) if long.starts_with('-') => match word.split_once('=') {
            Some((name, value)) => vec![Arg::new(name, Some(value))],
            None => vec![Arg::new(word, None)],
        },
        Some(letters) => split_letters(letters),
    }
}

fn split_letters(letters: &str) -> Vec<Arg> {
    let mut found = Vec::new();
    let mut letters = letters.chars();
    while let Some(letter) = letters.next() {
        let name = long_name(letter).map_or_else(|| format!("-{letter}"), str::to_owned);
        // A letter that we do not know may take a value, which must not be read as more letters.
        if !matches!(letter, 'h' | 'q' | 'r' | 'v') {
            let rest = letters.as_str();
            let value = (!rest.is_empty()).then(|| rest.strip_prefix('=').unwrap_or(rest));
            found.push(Arg::new(&name, value));
            break;
        }
        found.push(Arg::new(&name, None));
    }
    found
}

fn long_name(letter: char) -> Option<&'static str> {
    Some(match letter {
        'F' => "--features",
        'h' => "--help",
        'j' => "--jobs",
        'm' => "--manifest-path",
        'p' => "--package",
        'q' => "--quiet",
        'r' => "--release",
        _ => return None,
    })
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(crate) fn parse(verb: Verb, line: &str) -> CargoArgs {
        let words: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        CargoArgs::parse(verb, &words).unwrap()
    }

    #[test]
    fn every_spelling_of_an_option_reads_the_same() {
        for line in ["-r -F a", "-rFa", "-rF a", "-r -F=a", "--release --features=a"] {
            let found = parse(Verb::Test, line).only(&["--release", "--features"]);
            assert_eq!(found, ["--release", "--features", "a"], "{line}");
        }
    }

    #[test]
    fn a_value_is_not_read_as_letters() {
        for line in ["-q -m../shop", "-qm../shop", "-qm ../shop", "-qm=../shop"] {
            let args = parse(Verb::Test, line);
            assert_eq!(args.value("--manifest-path"), Some("../shop"), "{line}");
            assert_eq!(args.except(&["--manifest-path"]), ["-q"], "{line}");
        }
        assert!(!parse(Verb::Nextest, "-R../shop").has("--help"));
    }

    #[test]
    fn a_programs_arguments_are_not_ours() {
        assert!(!parse(Verb::Run, "--bin x serve --release").has("--release"));
        assert!(!parse(Verb::Test, "name -- --release").has("--release"));
        assert!(parse(Verb::Test, "name --release").has("--release"));
    }

    #[test]
    fn an_option_is_removed_with_its_value() {
        let args = parse(Verb::Test, "--target-dir out name --target-dir=b -- --target-dir c");
        assert_eq!(args.except(&["--target-dir"]), ["name", "--", "--target-dir", "c"]);
    }

    #[test]
    fn any_command_line_is_passed_on_as_typed() {
        let pieces = ["-", "--", "p", "r", "é", "=", "test", "features", "Z", " ", " ", " -"];
        let mut random = crate::fuzz::Random::new(1);
        for verb in [Verb::Test, Verb::Run].repeat(2_000) {
            let line: String = (0..12).map(|_| *random.pick(&pieces)).collect();
            let words: Vec<&str> = line.split(' ').collect();
            assert_eq!(parse(verb, &line).except(&[]), words, "{line}");
        }
    }
}
