//! The little JSON that the harness writes.

use std::fmt::{self, Write as _};

/// Displays as a JSON string. It uses `\u` only where there is no other way, for Perfetto shows
/// such an escape as it is written.
pub(crate) struct Json<'a>(pub(crate) &'a str);

impl fmt::Display for Json<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_char('"')?;
        let mut rest = self.0;
        while let Some(index) = rest.find(|c: char| c < ' ' || matches!(c, '"' | '\\')) {
            f.write_str(&rest[..index])?;
            match rest.as_bytes()[index] {
                b'\n' => f.write_str("\\n"),
                b'\r' => f.write_str("\\r"),
                b'\t' => f.write_str("\\t"),
                control @ ..b' ' => write!(f, "\\u{control:04x}"),
                other => write!(f, "\\{}", char::from(other)),
            }?;
            rest = &rest[index + 1..];
        }
        write!(f, "{rest}\"")
    }
}

/// A JSON string that is also safe inside an HTML `<script>`.
pub(crate) fn for_script(text: &str) -> String {
    Json(text).to_string().replace('<', "\\u003c")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_short_and_only_a_script_hides_tags() {
        assert_eq!(Json("\"a\" <-> \\\n\t\u{1}é").to_string(), r#""\"a\" <-> \\\n\t\u0001é""#);
        assert_eq!(for_script("\\</script>"), r#""\\\u003c/script>""#);
    }
}
