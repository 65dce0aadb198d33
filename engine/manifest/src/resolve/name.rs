//! A table's name, which is split at its dots before it is rendered, so that a value never adds a schema.

use engine_contract::TableName;

use super::Resolver;
use crate::template::{Piece, invalid, pieces};

impl Resolver<'_, '_> {
    pub(super) fn table(&mut self, path: &str, text: &str) -> Option<TableName> {
        let parts = pieces(text).and_then(|pieces| {
            let parts = split_at_dots(&pieces)
                .into_iter()
                .map(|part| self.item.scope.text(&part).map(|name| unquote(&part, name)));
            let parts: Vec<String> = parts.collect::<Result<_, _>>()?;
            if parts.len() > 2 || parts.iter().any(|part| part.is_empty() || part.contains('\0')) {
                let help = "write `name` or `schema.name`, with double quotes around a part that holds a dot";
                return Err(invalid(format!("`{path}` is not a table's name"), help));
            }
            Ok(parts)
        });
        let mut parts = parts.map_err(|failure| self.item.failed(self.item.place(path), path, failure)).ok()?;
        Some(TableName { name: parts.pop()?, schema: parts.pop() })
    }
}

const NAME_QUOTES: [char; 2] = ['"', '`'];

fn split_at_dots<'a>(pieces: &[Piece<'a>]) -> Vec<Vec<Piece<'a>>> {
    let (mut parts, mut part) = (Vec::new(), Vec::new());
    let (mut quote, mut inside) = (None, false);
    for piece in pieces {
        let Piece::Text(text) = *piece else {
            part.push(*piece);
            continue;
        };
        let mut start = 0;
        for (at, letter) in text.char_indices() {
            if part.is_empty() && at == start {
                quote = Some(letter).filter(|first| NAME_QUOTES.contains(first));
            }
            inside ^= quote == Some(letter);
            if letter == '.' && !inside {
                part.push(Piece::Text(&text[start..at]));
                parts.push(std::mem::take(&mut part));
                (start, quote) = (at + 1, None);
            }
        }
        part.extend((start < text.len()).then(|| Piece::Text(&text[start..])));
    }
    parts.push(part);
    parts
}

/// Takes away quotes that the manifest wrote around a whole part, and none that a value brought.
fn unquote(part: &[Piece<'_>], name: String) -> String {
    let (Some(Piece::Text(first)), Some(Piece::Text(last))) = (part.first(), part.last()) else { return name };
    match NAME_QUOTES.into_iter().find(|quote| name.len() > 2 && first.starts_with(*quote) && last.ends_with(*quote)) {
        Some(quote) if part.len() == 1 => {
            name[1..name.len() - 1].replace(&format!("{quote}{quote}"), &quote.to_string())
        }
        Some(_) => name[1..name.len() - 1].into(),
        None => name,
    }
}
