//! The foreign keys that refer to the target.

use engine_contract::Result;
use engine_sql::reconcile::Child;

use crate::dialect::name;
use crate::session::{Row, tagged};

pub(super) struct Inbound {
    pub constraint: String,
    pub child: String,
    pub from_itself: bool,
    /// It would change the child's rows, where the others refuse.
    pub acts: bool,
    pub columns: Vec<String>,
    pub referenced: Vec<String>,
}

impl Inbound {
    pub fn query(table: u32) -> String {
        let names = |numbers: &str, table: &str| {
            format!(
                "(SELECT json_agg(attname ORDER BY position)::text FROM unnest({numbers}) WITH ORDINALITY k (attnum, position) JOIN pg_attribute USING (attnum) WHERE attrelid = {table})"
            )
        };
        format!(
            "SELECT 'inbound', conname::text, conrelid::regclass::text, conrelid = {table}, confdeltype NOT IN ('a', 'r') OR confupdtype NOT IN ('a', 'r'), {}, {}
             FROM pg_constraint WHERE contype = 'f' AND conparentid = 0 AND (confrelid = {table} OR confrelid IN (SELECT relid FROM pg_partition_tree({table})));",
            names("conkey", "conrelid"),
            names("confkey", "confrelid")
        )
    }

    pub fn as_child(&self) -> Child {
        let pairs = self.columns.iter().zip(&self.referenced).map(|(own, theirs)| (name(own), name(theirs))).collect();
        Child { constraint: self.constraint.clone(), table: self.child.clone(), is_itself: self.from_itself, pairs }
    }

    pub fn read(rows: &[Row]) -> Result<Vec<Self>> {
        let key = |row: &Row| {
            let (columns, referenced) = (row.json(5)?, row.json(6)?);
            Ok(Self {
                constraint: row.text(1).into(),
                child: row.text(2).into(),
                from_itself: row.flag(3),
                acts: row.flag(4),
                columns,
                referenced,
            })
        };
        tagged(rows, "inbound").map(key).collect()
    }
}
