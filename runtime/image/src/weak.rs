//! Weak imports, which stable Rust lacks.

/// Declares the static `$name`: the C function `$symbol`, if the executable has one.
macro_rules! weak {
    ($name:ident = $symbol:literal: $function:ty) => {
        std::arch::global_asm!(
            concat!(".weak ", $symbol),
            concat!(".pushsection .data.rel.ro.", stringify!($name), ", \"aw\""),
            ".balign 8",
            concat!(".globl ", stringify!($name)),
            concat!(".hidden ", stringify!($name)),
            concat!(stringify!($name), ": .quad ", $symbol),
            ".popsection",
        );

        unsafe extern "C" {
            safe static $name: Option<$function>;
        }
    };
}

pub(crate) use weak;
