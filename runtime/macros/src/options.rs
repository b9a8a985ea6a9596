//! The options of `#[sim::test]`.

use std::time::Duration;

use proc_macro2::{Literal, TokenStream};
use quote::{ToTokens, quote};
use syn::meta::ParseNestedMeta;
use syn::parse::Parser;
use syn::{Error, Lit, Path, Result, parse_quote};

const NAMES: &str =
    "`seeds`, `seed`, `cpu`, `cores`, `statics`, `time_limit`, `watchdog`, `profile` and `crate`";

/// As for any other host.
const MAX_CORES: u64 = 1 << 16;

pub(crate) struct Options {
    /// The library `sim`, as the user's crate knows it.
    pub(crate) library: Path,
    /// Calls to chain onto the harness's `Spec`.
    pub(crate) calls: Vec<TokenStream>,
    seen: Vec<String>,
}

impl Options {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        let mut options = Self { library: parse_quote!(::sim), calls: vec![], seen: vec![] };
        syn::meta::parser(|option| options.add(&option)).parse2(tokens)?;
        Ok(options)
    }

    fn add(&mut self, option: &ParseNestedMeta) -> Result<()> {
        let name = option.path.to_token_stream().to_string();
        if self.seen.contains(&name) {
            return Err(option.error(format!("`{name}` is given twice")));
        }
        let value = || {
            let literal = option.value().and_then(|value| value.parse::<Lit>());
            let message = format!("`{name}` takes a literal: a number, or a string in quotes");
            literal.map_err(|error| Error::new(error.span(), message))
        };
        let argument = match name.as_str() {
            "seeds" => count(&value()?, "seeds", u64::MAX)?,
            "cores" => count(&value()?, "cores", MAX_CORES)?,
            "seed" => integer(&value()?, "seed")?.to_token_stream(),
            "cpu" => cpu(&value()?)?,
            "statics" => statics(&value()?)?,
            "time_limit" | "watchdog" => limit(&value()?, &name)?,
            "profile" => string(&value()?, "profile", "sim.toml")?.to_token_stream(),
            "crate" => {
                self.library = string(&value()?, "crate", "simulator")?.parse()?;
                self.seen.push(name);
                return Ok(());
            }
            _ => {
                let message = format!("unknown option `{name}`; the options are {NAMES}");
                return Err(option.error(message));
            }
        };
        let method = &option.path;
        self.calls.push(quote!(.#method(#argument)));
        self.seen.push(name);
        Ok(())
    }
}

fn integer(value: &Lit, name: &str) -> Result<u64> {
    let number = match value {
        Lit::Int(number) => number.base10_parse().ok(),
        _ => None,
    };
    number.ok_or_else(|| {
        Error::new(value.span(), format!("`{name}` takes a `u64`, as in `{name} = 7`"))
    })
}

fn count(value: &Lit, name: &str, most: u64) -> Result<TokenStream> {
    match integer(value, name)? {
        0 => Err(Error::new(value.span(), format!("`{name}` must be at least 1"))),
        count if count > most => {
            Err(Error::new(value.span(), format!("`{name}` must be at most {most}")))
        }
        count => Ok(Literal::u64_unsuffixed(count).to_token_stream()),
    }
}

fn string<'a>(value: &'a Lit, name: &str, example: &str) -> Result<&'a syn::LitStr> {
    match value {
        Lit::Str(text) => Ok(text),
        _ => {
            let message = format!("`{name}` takes a string, as in `{name} = \"{example}\"`");
            Err(Error::new(value.span(), message))
        }
    }
}

fn cpu(value: &Lit) -> Result<TokenStream> {
    let text = string(value, "cpu", "measured")?.value();
    match text.trim().to_ascii_lowercase().as_str() {
        "counted" => Ok(quote!(support::Cpu::Counted)),
        "seeded" => Ok(quote!(support::Cpu::Seeded)),
        "measured" => Ok(quote!(support::Cpu::Measured)),
        "free" => Ok(quote!(support::Cpu::Free)),
        _ => {
            let message =
                format!("`cpu` is \"counted\", \"seeded\", \"measured\" or \"free\", not {text:?}");
            Err(Error::new(value.span(), message))
        }
    }
}

fn statics(value: &Lit) -> Result<TokenStream> {
    let text = string(value, "statics", "shared")?.value();
    match text.trim().to_ascii_lowercase().as_str() {
        "private" => Ok(quote!(support::Statics::Private)),
        "shared" => Ok(quote!(support::Statics::Shared)),
        _ => {
            let message = format!("`statics` is \"private\" or \"shared\", not {text:?}");
            Err(Error::new(value.span(), message))
        }
    }
}

fn limit(value: &Lit, name: &str) -> Result<TokenStream> {
    let text = string(value, name, "90s")?.value();
    let limit = match text.trim().to_ascii_lowercase().as_str() {
        "off" => Some(Duration::MAX),
        length => humantime::parse_duration(length).ok().filter(|limit| !limit.is_zero()),
    };
    let Some(limit) = limit else {
        let message = format!(
            "`{name}` is a positive duration such as \"90s\" or \"1h 30m\", or \"off\", not {text:?}"
        );
        return Err(Error::new(value.span(), message));
    };
    let (seconds, nanos) = (limit.as_secs(), limit.subsec_nanos());
    Ok(quote!(::core::time::Duration::new(#seconds, #nanos)))
}
