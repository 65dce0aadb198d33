//! Resolves a job's keys into a [`Job`], against what its links can do.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use engine_contract::file_options::FileSpec;
use engine_contract::{Addressing, Connector, Destination, Mode, Relation, TableName, names};

use crate::conform::Item;
use crate::link::Resolved;
use crate::spec::{FromKeys, JobKeys, ToKeys};
use crate::template::{Piece, invalid, pieces};
use crate::{FromSide, Job, Origin, SqlTemplate, ToSide};

const FILE_KEYS: [&str; 4] = ["path", "format", "compression", "csv"];
const TABLE_KEYS: [&str; 4] = ["table", "query", "where", "cursor"];

pub(crate) struct Resolver<'a, 'b> {
    pub name: &'a str,
    pub item: &'a mut Item<'b>,
    pub links: &'a BTreeMap<&'a str, Resolved>,
    /// A broken file may declare the link that seems to be missing.
    pub all_parsed: bool,
}

impl Resolver<'_, '_> {
    /// `None` if something that it needs is wrong or unknown.
    pub fn job(&mut self, keys: JobKeys) -> Option<Job> {
        for (side, missing, example) in
            [("from", keys.from.is_none(), "table: orders"), ("to", keys.to.is_none(), "table: orders, mode: replace")]
        {
            if missing {
                self.item.fault(
                    side,
                    format!("job `{}` has no `{side}`", self.name),
                    format!("add `{side}: {{ link: …, {example} }}`"),
                );
            }
        }
        let mode = keys.to.as_ref().and_then(|to| to.mode);
        let from = keys.from.and_then(|from| self.source(from, mode));
        let to = keys.to.and_then(|to| self.target(to));
        let (from, to) = from.zip(to)?;
        if from.link == to.link
            && self.links.get(from.link.as_str()).is_some_and(|link| link.max_connections == Some(1))
        {
            let message =
                format!("job `{}` reads and writes link `{}`, which allows one connection", self.name, to.link);
            self.item.fault("to.link", message, "set its `max_connections` to 2 or more");
        }
        let parallelism = keys.parallelism.map(|splits| splits.get().into());
        Some(Job { name: self.name.into(), state_id: keys.state_id, parallelism, from, to })
    }

    /// Checks the link of one side, and that the side's keys suit it.
    fn link(&mut self, side: &str, link: Option<&str>) -> Option<Arc<dyn Connector>> {
        let path = format!("{side}.link");
        let declared = || self.links.keys().copied();
        let connector = match link.map(|link| (link, self.links.get(link))) {
            Some((_, Some(link))) => link.connector.clone(),
            Some((link, None)) if self.all_parsed => {
                self.item.fault(&path, format!("unknown link `{link}`"), names::suggest(link, declared()));
                None
            }
            Some(_) => None,
            None => {
                self.item.fault(&path, format!("job `{}` has no `{path}`", self.name), names::suggest("", declared()));
                None
            }
        };
        let given = |key: &&str| self.item.find(&format!("{side}.{key}")).is_ok_and(|entry| !entry.value.is_null());
        let addressing = connector.as_ref().map(|connector| connector.kind().addressing);
        let (unsuited, holds, help) =
            match addressing.unwrap_or(if given(&"path") { Addressing::Paths } else { Addressing::Tables }) {
                Addressing::Tables => (FILE_KEYS, "tables", "use `table`, or a link to files"),
                Addressing::Paths => {
                    (TABLE_KEYS, "files", "use `path`; to filter files, load them into a database first")
                }
            };
        for key in unsuited.into_iter().filter(given).collect::<Vec<_>>() {
            let path = format!("{side}.{key}");
            self.item.fault(&path, format!("`{path}` cannot be used on a link that holds {holds}"), help);
        }
        connector
    }

    fn choose(&mut self, side: &str, choices: &[&str], given: usize) {
        let listed = choices.iter().map(|key| format!("`{side}.{key}`")).collect::<Vec<_>>().join(" or ");
        if given > 1 {
            self.item.fault(side, format!("job `{}` has more than one of {listed}", self.name), "keep one");
        } else if given == 0 && !choices.iter().any(|key| self.item.is_unsure(&format!("{side}.{key}"))) {
            let verb = if side == "from" { "read" } else { "write" };
            self.item.fault(side, format!("job `{}` does not say what to {verb}", self.name), format!("add {listed}"));
        }
    }

    fn source(&mut self, keys: FromKeys, mode: Option<Mode>) -> Option<FromSide> {
        let connector = self.link("from", keys.link.as_deref());
        let given = [&keys.table, &keys.query, &keys.path].into_iter().flatten().count();
        self.choose("from", &["table", "query", "path"], given);
        self.list("from.columns", keys.columns.as_deref());
        let query = keys.query.map(|text| self.sql("from.query", &text));
        let filter = keys.filter.map(|text| self.sql("from.where", &text));
        if let Some(mode) = mode {
            self.refuse_unsafe(mode, keys.cursor.is_some(), [("from.query", &query), ("from.where", &filter)]);
        }
        let files =
            keys.path.map(|path| FileSpec { path, format: keys.format, compression: keys.compression, csv: keys.csv });
        if let (Some(connector), Some(files)) = (connector, &files)
            && let Err(error) = connector.check_source(&Relation::Files(files.clone()))
        {
            self.item.refuse_if_sure("from", "from.path", &error);
        }
        let table = keys.table.and_then(|text| self.table("from.table", &text));
        let origin = table.map(Origin::Table).or(query.map(Origin::Query)).or(files.map(Origin::Files))?;
        Some(FromSide {
            link: keys.link?,
            origin,
            columns: keys.columns,
            filter,
            cursor: keys.cursor,
            split_by: keys.split_by,
        })
    }

    fn target(&mut self, keys: ToKeys) -> Option<ToSide> {
        let connector = self.link("to", keys.link.as_deref());
        self.choose("to", &["table", "path"], [&keys.table, &keys.path].into_iter().flatten().count());
        self.list("to.key", keys.key.as_deref());
        let modes = connector
            .as_ref()
            .map_or(&[Mode::Replace, Mode::Append, Mode::Upsert][..], |connector| connector.kind().modes);
        let listed = modes.iter().map(|mode| format!("`{mode}`")).collect::<Vec<_>>().join(", ");
        match keys.mode {
            None => self.item.fault(
                "to.mode",
                format!("job `{}` has no `to.mode`", self.name),
                format!("add one of {listed}"),
            ),
            Some(mode) if !modes.contains(&mode) => {
                self.item.fault(
                    "to.mode",
                    format!("this kind of link has no mode `{mode}`"),
                    format!("use one of {listed}"),
                );
            }
            Some(_) => {}
        }
        let rename = keys.rename.unwrap_or_default();
        if !rename.is_empty() {
            self.list("to.rename", Some(&rename.values().cloned().collect::<Vec<_>>()));
        }
        let files =
            keys.path.map(|path| FileSpec { path, format: keys.format, compression: keys.compression, csv: keys.csv });
        let table = keys.table.and_then(|text| self.table("to.table", &text));
        let (destination, mode) = (table.map(Destination::Table).or(files.map(Destination::Files))?, keys.mode?);
        if let Some(Err(error)) =
            connector.filter(|_| modes.contains(&mode)).map(|connector| connector.check_target(&destination, mode))
        {
            self.item.refuse_if_sure(
                "to",
                if matches!(destination, Destination::Table(_)) { "to.table" } else { "to.path" },
                &error,
            );
        }
        Some(ToSide {
            link: keys.link?,
            destination,
            mode,
            key: keys.key,
            rename,
            types: keys.types.unwrap_or_default(),
        })
    }

    fn list(&mut self, path: &str, names: Option<&[String]>) {
        let mut seen = HashSet::new();
        if names.is_some_and(<[String]>::is_empty) {
            self.item.fault(path, format!("`{path}` is empty"), "name a column, or remove the key");
        } else if let Some(twice) = names.into_iter().flatten().find(|name| !seen.insert(*name)) {
            self.item.fault(path, format!("`{path}` names `{twice}` twice"), "give each column a name of its own");
        }
    }

    fn sql(&mut self, path: &str, text: &str) -> SqlTemplate {
        if text.trim().is_empty() {
            self.item.fault(path, format!("`{path}` is empty"), "write the SQL, or remove the key");
        }
        let (template, failures) = SqlTemplate::compile(text, self.item.scope);
        for failure in failures {
            self.item.failed(self.item.place(path), path, failure);
        }
        template
    }

    fn refuse_unsafe(&mut self, mode: Mode, cursor: bool, sql: [(&str, &Option<SqlTemplate>); 2]) {
        let mut templates = sql.iter().filter_map(|(path, template)| Some((*path, template.as_ref()?)));
        let bounded = templates.clone().any(|(_, template)| template.compares_this_run());
        let since = templates.find(|(_, template)| template.uses_last_run()).map(|(path, _)| path);
        let job = self.name;
        match (mode, since) {
            (Mode::Replace, _) if cursor || since.is_some() => self.item.fault(
                "to.mode",
                format!("job `{job}` reads only new rows, so `replace` would throw the older ones away"),
                "use `mode: upsert` or `mode: append`, or read every row: remove `from.cursor` and `<< last_run >>`",
            ),
            (Mode::Append, Some(path)) if !cursor && !bounded => self.item.faults.push(crate::diagnostic::Fault::at(
                self.item.place(path),
                format!("job `{job}` appends rows past `last_run` with no upper bound, so it would load some twice"),
                "add `and COLUMN <= << this_run >>`, or set `from.cursor`, or use `mode: upsert`",
            )),
            _ => {}
        }
    }

    /// The name is split at its dots before it is rendered, so a value never adds a schema.
    fn table(&mut self, path: &str, text: &str) -> Option<TableName> {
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
