//! The PostgreSQL connector of engine.
