//! The expansion of `#[sim::test]`.

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Attribute, Error, ItemFn, Result, Signature};

use crate::options::Options;

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    try_expand(options, item.clone()).unwrap_or_else(|error| {
        // The function is kept, so that editors go on understanding its body.
        let error = error.into_compile_error();
        quote!(#error #item)
    })
}

fn try_expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let Options { library, calls, .. } = Options::parse(options)?;
    let ItemFn { mut attrs, vis, sig, block, .. } = syn::parse2(item)?;
    check(&sig)?;
    for attribute in &mut attrs {
        attribute.style = syn::AttrStyle::Outer;
    }
    let name = &sig.ident;
    let test = test_attribute(&attrs);
    let should_panic = should_panic(&attrs);
    let supported =
        quote!(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"));
    let ignore = (!attrs.iter().any(|attribute| attribute.path().is_ident("ignore"))).then(
        || quote!(#[cfg_attr(not(#supported), ignore = "async-sim needs 64-bit Linux with glibc")]),
    );
    Ok(quote! {
        #(#attrs)*
        #ignore
        #test
        #vis fn #name() {
            #sig #block
            #[cfg(not(#supported))]
            #library::__private::test(#name);
            #[cfg(#supported)]
            #library::__private::test(
                {
                    use #library::__private as support;
                    support::spec!() #(#calls)* #should_panic
                },
                #name,
            );
        }
    })
}

fn check(signature: &Signature) -> Result<()> {
    if signature.asyncness.is_none() {
        return Err(Error::new_spanned(signature.fn_token, "a simulated test is an `async fn`"));
    }
    if !signature.inputs.is_empty() {
        return Err(Error::new_spanned(&signature.inputs, "a simulated test takes no arguments"));
    }
    if !signature.generics.params.is_empty() {
        return Err(Error::new_spanned(&signature.generics, "a simulated test cannot be generic"));
    }
    Ok(())
}

/// The calls on a `Spec` that tell of `#[should_panic]`.
pub(crate) fn should_panic(attributes: &[Attribute]) -> Option<TokenStream> {
    let attribute =
        attributes.iter().find(|attribute| attribute.path().is_ident("should_panic"))?;
    let names_cause = attribute.meta.require_path_only().is_err();
    Some(quote!(.should_panic(true).names_cause(#names_cause)))
}

/// `#[test]`, unless the user or another macro has put it there.
pub(crate) fn test_attribute(attributes: &[Attribute]) -> Option<TokenStream> {
    let is_test = |attribute: &Attribute| {
        let path = attribute.path().segments.iter().map(|segment| segment.ident.to_string());
        let path: Vec<String> = path.collect();
        path == ["test"] || (path.len() == 4 && path[1] == "prelude" && path[3] == "test")
    };
    (!attributes.iter().any(is_test)).then(|| quote!(#[::core::prelude::v1::test]))
}

#[cfg(test)]
mod tests {
    use super::try_expand;

    /// The error's message, and the token that it points at.
    fn error(options: &str, item: &str) -> (String, String) {
        let error = try_expand(options.parse().unwrap(), item.parse().unwrap()).unwrap_err();
        (error.to_string(), error.span().source_text().unwrap())
    }

    #[test]
    fn a_bad_option_is_an_error_at_its_token() {
        for (options, token, expected) in [
            ("seed = 1, sedes = 3", "sedes", "unknown option `sedes`; the options are `seeds`"),
            ("seed = 1, seed = 2", "seed", "`seed` is given twice"),
            ("seeds = 0", "0", "`seeds` must be at least 1"),
            ("cores = 65537", "65537", "`cores` must be at most 65536"),
            ("seeds = \"9\"", "\"9\"", "`seeds` takes a `u64`"),
            ("seed = 18446744073709551616", "18446744073709551616", "`seed` takes a `u64`"),
            (
                "cpu = \"fast\"",
                "\"fast\"",
                "`cpu` is \"counted\", \"seeded\", \"measured\" or \"free\"",
            ),
            ("cpu = free", "free", "`cpu` takes a literal"),
            ("statics = \"own\"", "\"own\"", "`statics` is \"private\" or \"shared\""),
            ("time_limit = 60", "60", "`time_limit` takes a string"),
            ("watchdog = \"60\"", "\"60\"", "`watchdog` is a positive duration"),
        ] {
            let (message, at) = error(options, "async fn f() {}");
            assert!(message.starts_with(expected), "{message}");
            assert_eq!(at, token);
        }
    }

    #[test]
    fn a_capital_m_is_minutes() {
        let expand = |options: &str| {
            try_expand(
                options.parse().unwrap(),
                quote::quote!(
                    async fn f() {}
                ),
            )
            .unwrap()
            .to_string()
        };
        assert_eq!(expand(r#"time_limit = "10M""#), expand(r#"time_limit = "600s""#));
    }

    #[test]
    fn a_function_that_cannot_be_a_test_is_an_error_at_the_cause() {
        assert_eq!(error("", "fn f() {}").1, "fn");
        assert_eq!(error("", "async fn f(n: u8) {}").1, "n: u8");
        assert_eq!(error("", "async fn f<T>() {}").1, "<T>");
    }
}
