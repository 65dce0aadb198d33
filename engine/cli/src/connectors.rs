//! The registry. A new connector is one more line here.

use std::sync::Arc;

use engine_contract::Connector;

pub fn built_in() -> Vec<Arc<dyn Connector>> {
    vec![
        Arc::new(engine_postgres::Postgres),
        Arc::new(engine_mysql::MySql),
        Arc::new(engine_sqlite::Sqlite),
        Arc::new(engine_files::Files),
        Arc::new(engine_hive::Hive),
    ]
}
