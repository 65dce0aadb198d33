//! The file connector of engine: formats on stores.
