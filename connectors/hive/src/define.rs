//! The table that the engine creates, and the columns that it adds to one.

use engine_contract::file_options::Format;
use engine_contract::{Error, Result};
use engine_sql::{joined, quoted};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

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
        let settings = Properties::from_iter(settings.iter().map(|(key, value)| (key.to_string(), value.to_string())));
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
        let owner = ["HADOOP_USER_NAME", "USER"].into_iter().find_map(|name| std::env::var(name).ok());
        Table(Struct::from([
            (1, name.table.as_str().into()),
            (2, name.database.as_str().into()),
            (3, owner.as_deref().unwrap_or("engine").into()),
            (7, storage.into()),
            (8, Wire::structs(fields(&self.partition_columns))),
            (9, properties.into()),
            (12, "MANAGED_TABLE".into()),
        ]))
    }

    /// What `plan` shows.
    pub fn ddl(&self, name: &Name) -> String {
        let partitions = match self.partition_columns.is_empty() {
            true => String::new(),
            false => format!(" PARTITIONED BY ({})", listed(&self.partition_columns)),
        };
        let stored = match self.format {
            Format::HiveText => r"ROW FORMAT DELIMITED ESCAPED BY '\\' STORED AS TEXTFILE",
            _ => "STORED AS PARQUET",
        };
        format!(
            "CREATE TABLE {name} ({}){partitions} {stored} LOCATION {}",
            listed(&self.columns),
            quoted(&self.location, '\'')
        )
    }
}

pub fn alter_ddl(name: &Name, added: &Columns) -> String {
    format!("ALTER TABLE {name} ADD COLUMNS ({})", listed(added))
}

/// Leaves out those that it has. Returns whether any was new.
pub fn add_columns(table: &mut Table, added: &Columns) -> Result<bool> {
    let own = table.columns();
    let added = Columns::from_iter(added.iter().filter(|(name, _)| own.iter().all(|(own, _)| own != name)).cloned());
    if added.is_empty() {
        return Ok(false);
    }
    let (mut storage, mut properties) = (table.storage(), table.properties());
    storage.set(1, Wire::structs(storage.structs(1).into_iter().chain(fields(&added))));
    tell_spark(&mut properties, own.len(), &added)?;
    table.0.set(7, storage);
    table.0.set(9, &properties);
    Ok(true)
}

fn tell_spark(properties: &mut Properties, at: usize, added: &Columns) -> Result<()> {
    let part = |number: usize| format!("{SPARK_SCHEMA}.part.{number}");
    let whole = properties.remove(SPARK_SCHEMA);
    let text: String = whole.into_iter().chain((0..).map_while(|number| properties.remove(&part(number)))).collect();
    if text.is_empty() {
        return Ok(());
    }
    let mut schema: Value = serde_json::from_str(&text)?;
    let fields = schema["fields"].as_array_mut().filter(|fields| fields.len() >= at);
    let fields = fields.ok_or_else(|| Error::new(format!("the table's `{SPARK_SCHEMA}` lacks some of its columns")))?;
    let field = |(name, ty): &(String, String)| {
        let renamed = [("tinyint", "byte"), ("smallint", "short"), ("int", "integer"), ("bigint", "long")];
        let ty = renamed.iter().find(|(hive, _)| hive == ty).map_or(&**ty, |(_, spark)| spark);
        json!({ "name": name, "type": ty, "nullable": true, "metadata": {} })
    };
    fields.splice(at..at, added.iter().map(field));
    let letters = Vec::from_iter(schema.to_string().chars());
    let parts = letters.chunks(PROPERTY_CHARS);
    properties.insert(format!("{SPARK_SCHEMA}.numParts"), parts.len().to_string());
    properties.extend(parts.enumerate().map(|(number, letters)| (part(number), String::from_iter(letters))));
    Ok(())
}
