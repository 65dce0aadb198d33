//! Finds the calendar and the zone of a file that Spark or Hive wrote, from the marks that they leave in its footer.

use std::sync::Arc;

use engine_contract::Result;
use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::file::metadata::KeyValue;

use super::footer::Footer;
use crate::formats::scalars::{Era, Shift};
use crate::store::Stored;

/// They tell Hive 3.1 and later to take dates and timestamps as they stand.
pub const PLAIN_FOR_HIVE: [(&str, &str); 2] = [("writer.date.proleptic", "true"), ("writer.time.zone", "UTC")];

/// Whether a pair says how a file's values are meant, so that a file which is like it needs it too.
pub fn is_mark(pair: &KeyValue) -> bool {
    pair.key.starts_with("org.apache.spark.") || pair.key.starts_with("writer.")
}

impl Footer {
    pub(super) fn find_eras(&mut self, file: &Stored) -> Result<()> {
        let pairs = self.metadata.file_metadata().key_value_metadata();
        let pair = |key: &str| {
            let found = pairs.into_iter().flatten().find(|pair| pair.key == key);
            found.map(|pair| pair.value.as_deref().unwrap_or_default())
        };
        let (dates, instants, int96) = match self.original.name() {
            "hive_schema" if pair("org.apache.spark.version").is_none() => {
                let shift = Era::zone(pair("writer.time.zone"), file)?.map_or(Shift::None, Shift::Wall);
                (Era::new(pair("writer.date.proleptic") != Some("true"), Shift::None), None, Era::new(true, shift))
            }
            name if name == "spark_schema" || pair("org.apache.spark.version").is_some() => {
                let plain = || Era::of_spark(pair, ("org.apache.spark.legacyDateTime", [3, 0]), file);
                (plain()?, plain()?, Era::of_spark(pair, ("org.apache.spark.legacyINT96", [3, 1]), file)?)
            }
            _ => return Ok(()),
        };
        let [dates, instants, int96] = [dates, instants, int96].map(|era| era.map(Arc::new));
        for (leaf, column) in self.leaves.iter_mut().zip(self.original.columns()) {
            let zoneless = matches!(
                column.logical_type_ref(),
                Some(LogicalType::Timestamp(own)) if !own.is_adjusted_to_u_t_c
            );
            leaf.era = match column.converted_type() {
                _ if column.physical_type() == Physical::INT96 => int96.clone(),
                ConvertedType::DATE => dates.clone(),
                ConvertedType::TIMESTAMP_MILLIS | ConvertedType::TIMESTAMP_MICROS if !zoneless => instants.clone(),
                _ => None,
            };
        }
        Ok(())
    }
}
