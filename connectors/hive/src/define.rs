//! The table that the engine creates, and the columns that it adds to one.

use engine_contract::file_options::Format;
use engine_contract::{Error, Result};
use engine_sql::{joined, quoted};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::metastore::account;
use crate::table::{Columns, Name, TEXT_SERDE, Table};
use crate::wire::{Properties, Struct, Wire};

/// Spark keeps a copy of the columns here, and prefers it.
const SPARK_SCHEMA: &str = "spark.sql.sources.schema";
/// What the metastore holds in one property.
const PROPERTY_CHARS: usize = 4000;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Definition {
    pub location: String,
    pub format: Format,
    pub columns: Columns,
    pub partition_columns: Columns,
    /// Between the fields of text, where that is not Hive's usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<char>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub external: bool,
}

fn fields(columns: &Columns) -> impl Iterator<Item = Struct> {
    columns.iter().map(|(name, ty)| [(1, name.as_str().into()), (2, ty.as_str().into())].into())
}

fn listed(columns: &Columns) -> String {
    joined(columns, ", ", |(name, ty)| format!("{} {ty}", quoted(name, '`')))
}

impl Definition {
    /// Hive 3 and later make a table like this one external, and still remove its files with it.
    pub fn table(&self, name: &Name, properties: &Properties) -> Table {
        let (serde, input, output, settings): (_, _, _, &[(&str, &str)]) = match self.format {
            Format::HiveText => (
                TEXT_SERDE,
                "org.apache.hadoop.mapred.TextInputFormat",
                "org.apache.hadoop.hive.ql.io.HiveIgnoreKeyTextOutputFormat",
                &[("serialization.format", "1"), ("escape.delim", "\\"), ("serialization.escape.crlf", "true")],
            ),
            _ => (
                "org.apache.hadoop.hive.ql.io.parquet.serde.ParquetHiveSerDe",
                "org.apache.hadoop.hive.ql.io.parquet.MapredParquetInputFormat",
                "org.apache.hadoop.hive.ql.io.parquet.MapredParquetOutputFormat",
                &[("serialization.format", "1")],
            ),
        };
        let mut settings =
            Properties::from_iter(settings.iter().map(|(key, value)| (key.to_string(), value.to_string())));
        settings.extend(self.delimiter.map(|delimiter| ("field.delim".into(), delimiter.into())));
        let mut properties = properties.clone();
        properties.extend(self.external.then(|| ("EXTERNAL".into(), "TRUE".into())));
        let storage = Struct::from([
            (1, Wire::structs(fields(&self.columns))),
            (2, self.location.as_str().into()),
            (3, input.into()),
            (4, output.into()),
            (6, Wire::I32(-1)),
            (7, Struct::from([(2, serde.into()), (3, (&settings).into())]).into()),
            (8, Wire::texts([])),
            (9, Wire::structs([])),
            (10, (&Properties::new()).into()),
        ]);
        let owner = account();
        Table(Struct::from([
            (1, name.table.as_str().into()),
            (2, name.database.as_str().into()),
            (3, owner.as_deref().unwrap_or("engine").into()),
            (7, storage.into()),
            (8, Wire::structs(fields(&self.partition_columns))),
            (9, (&properties).into()),
            (12, if self.external { "EXTERNAL_TABLE" } else { "MANAGED_TABLE" }.into()),
        ]))
    }

    /// What `plan` shows.
    pub fn ddl(&self, name: &Name) -> String {
        let partitions = match self.partition_columns.is_empty() {
            true => String::new(),
            false => format!(" PARTITIONED BY ({})", listed(&self.partition_columns)),
        };
        let fields =
            self.delimiter.map(|own| format!(r" FIELDS TERMINATED BY '\{:03o}'", u32::from(own))).unwrap_or_default();
        let stored = match self.format {
            Format::HiveText => format!(r"ROW FORMAT DELIMITED{fields} ESCAPED BY '\\' STORED AS TEXTFILE"),
            _ => "STORED AS PARQUET".into(),
        };
        format!(
            "CREATE {}TABLE {name} ({}){partitions} {stored} LOCATION {}",
            if self.external { "EXTERNAL " } else { "" },
            listed(&self.columns),
            quoted(&self.location, '\'')
        )
    }
}

pub fn alter_ddl(name: &Name, added: &Columns, widened: &Columns) -> Vec<String> {
    let changed = widened.iter().map(|(column, ty)| format!("CHANGE {0} {0} {ty}", quoted(column, '`')));
    let changes = changed.chain((!added.is_empty()).then(|| format!("ADD COLUMNS ({})", listed(added))));
    changes.map(|change| format!("ALTER TABLE {name} {change}")).collect()
}

/// Gives the table these columns, by adding them or changing their types. Returns whether it has changed.
pub fn set_columns<'a>(table: &mut Table, wanted: impl Iterator<Item = &'a (String, String)>) -> Result<bool> {
    let own = table.columns();
    let changed = Columns::from_iter(wanted.filter(|column| !own.contains(column)).cloned());
    let (mut storage, mut properties) = (table.storage(), table.properties());
    let mut all = storage.structs(1);
    for (new, (name, ty)) in fields(&changed).zip(&changed) {
        let at = own.iter().position(|(own, _)| own == name);
        tell_spark(&mut properties, at.ok_or(all.len()), name, ty)?;
        match at {
            Some(at) => all[at].set(2, &**ty),
            None => all.push(new),
        }
    }
    storage.set(1, Wire::structs(all));
    table.0.set(7, storage);
    table.0.set(9, &properties);
    Ok(!changed.is_empty())
}

/// `place` is the column's, or else where it is added.
fn tell_spark(properties: &mut Properties, place: Result<usize, usize>, name: &str, ty: &str) -> Result<()> {
    let part = |number: usize| format!("{SPARK_SCHEMA}.part.{number}");
    let whole = properties.remove(SPARK_SCHEMA);
    let text: String = whole.into_iter().chain((0..).map_while(|number| properties.remove(&part(number)))).collect();
    if text.is_empty() {
        return Ok(());
    }
    let mut schema: Value = serde_json::from_str(&text)?;
    let least = place.map_or_else(|at| at, |at| at + 1);
    let fields =
        schema["fields"].as_array_mut().filter(|fields| fields.len() >= least && fields.iter().all(Value::is_object));
    let fields = fields.ok_or_else(|| Error::new(format!("the table's `{SPARK_SCHEMA}` lacks some of its columns")))?;
    let renamed = [("tinyint", "byte"), ("smallint", "short"), ("int", "integer"), ("bigint", "long")];
    let ty = renamed.iter().find(|(hive, _)| *hive == ty).map_or(ty, |(_, spark)| spark);
    match place {
        Ok(at) => (fields[at]["type"], fields[at]["metadata"]) = (json!(ty), json!({})),
        Err(at) => fields.insert(at, json!({ "name": name, "type": ty, "nullable": true, "metadata": {} })),
    }
    let letters = Vec::from_iter(schema.to_string().chars());
    let parts = letters.chunks(PROPERTY_CHARS);
    properties.insert(format!("{SPARK_SCHEMA}.numParts"), parts.len().to_string());
    properties.extend(parts.enumerate().map(|(number, letters)| (part(number), String::from_iter(letters))));
    Ok(())
}
