//! The MySQL and MariaDB connector of engine.
