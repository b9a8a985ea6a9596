//! The little JSON that the harness writes.

use std::fmt::{self, Write as _};

/// Displays as a JSON string that is also safe inside an HTML `<script>`.
pub(crate) struct Json<'a>(pub(crate) &'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let is_special = |c: char| c < ' ' || matches!(c, '"' | '\\' | '<');
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(index) = rest.find(is_special) {
            write!(f, "{}\\u{:04x}", &rest[..index], rest.as_bytes()[index])?;
            rest = &rest[index + 1..];
        }
        write!(f, "{rest}\"")
    }
}
