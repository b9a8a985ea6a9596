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
    Ok(quote! {
        #(#attrs)*
        #test
        #vis fn #name() {
            #sig #block
            #library::__private::test(
                {
                    use #library::__private as support;
                    support::spec!() #(#calls)* .should_panic(#should_panic)
                },
                #name,
            )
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

pub(crate) fn should_panic(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| attribute.path().is_ident("should_panic"))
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
