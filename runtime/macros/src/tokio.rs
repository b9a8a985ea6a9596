//! `#[tokio::test]` and `#[tokio::main]` under `cargo sim`.
//!
//! Each expands to the project's own stock attribute, so that its options and its errors are those
//! of that version, and to one more attribute of ours. That one comes last: it finds a synchronous
//! function that builds a runtime and blocks on it, and moves the body into a simulation.

use proc_macro2::{TokenStream, TokenTree};
use quote::{ToTokens, quote};
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Attribute, Expr, ExprLit, Lit, Meta, Path, ReturnType, Signature, Token, Visibility};

use crate::test::should_panic;

pub(crate) fn test(options: TokenStream, item: TokenStream) -> TokenStream {
    let tokio = library(&options);
    let item = match Function::parse(&item) {
        Ok(function) => function.with_last(&quote!(#[#tokio::__sim::enter_test(#tokio)])),
        Err(_) => item,
    };
    quote!(#[#tokio::__sim::stock_test(#options)] #item)
}

pub(crate) fn main(options: TokenStream, item: TokenStream) -> TokenStream {
    let tokio = library(&options);
    let item = match Function::parse(&item) {
        Ok(function) if function.signature.ident == "main" => {
            function.with_last(&quote!(#[#tokio::__sim::enter_main(#tokio)]))
        }
        // Any other function just builds a runtime, in whatever simulation it is called from.
        _ => item,
    };
    quote!(#[#tokio::__sim::stock_main(#options)] #item)
}

pub(crate) fn enter_test(tokio: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = Function::parse(&item) else { return item };
    let (body, should_panic) = (function.closure(), should_panic(&function.attributes));
    function.signature.output = ReturnType::Default;
    function.body = quote!({
        #tokio::__sim::test(#tokio::__sim::spec!() #should_panic, #body)
    });
    function.with_last(&TokenStream::new())
}

pub(crate) fn enter_main(tokio: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = Function::parse(&item) else { return item };
    let body = function.closure();
    function.body = quote!({ #tokio::__sim::main(#tokio::__sim::spec!(), #body) });
    function.with_last(&TokenStream::new())
}

/// What the user calls tokio. Malformed options are the stock attribute's to report.
fn library(options: &TokenStream) -> TokenStream {
    let options = Punctuated::<Meta, Token![,]>::parse_terminated.parse2(options.clone());
    let renamed = options.into_iter().flatten().find_map(|option| match option {
        Meta::NameValue(option) if option.path.is_ident("crate") => match option.value {
            Expr::Lit(ExprLit { lit: Lit::Str(path), .. }) => path.parse::<Path>().ok(),
            _ => None,
        },
        _ => None,
    });
    renamed.map_or_else(|| quote!(tokio), Path::into_token_stream)
}

/// A function whose body is left as it is, so that one still being typed passes through.
struct Function {
    attributes: Vec<Attribute>,
    visibility: Visibility,
    signature: Signature,
    body: TokenStream,
}

impl Function {
    fn parse(item: &TokenStream) -> syn::Result<Self> {
        let parse = |input: ParseStream<'_>| {
            Ok(Self {
                attributes: input.call(Attribute::parse_outer)?,
                visibility: input.parse()?,
                signature: input.parse()?,
                body: input.parse()?,
            })
        };
        parse.parse2(item.clone())
    }

    /// The function, with `attribute` after all the others.
    fn with_last(self, attribute: &TokenStream) -> TokenStream {
        let Self { attributes, visibility, signature, body } = self;
        quote!(#(#attributes)* #attribute #visibility #signature #body)
    }

    fn closure(&self) -> TokenStream {
        let (output, body) = (self.signature.output.to_token_stream(), &self.body);
        // A closure cannot declare that it returns an `impl Trait`.
        let output = Some(output).filter(|output| !mentions_impl(output.clone()));
        quote!(move || #output #body)
    }
}

fn mentions_impl(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(word) => word == "impl",
        TokenTree::Group(group) => mentions_impl(group.stream()),
        _ => false,
    })
}
