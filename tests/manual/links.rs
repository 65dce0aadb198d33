//! The examples that show only links. Each gets a job that moves rows through them.

use std::fs;

use super::{PASSWORD, World};
use crate::support::{Db, Extra, Kind, Remote, Server, setting, ssh_key};

#[test]
fn pgbouncer() {
    let (world, pooler) = (World::new(Kind::Sqlite), Extra::start("pooler", &["transaction", "4"]));
    let url = pooler.url(&world.warehouse.name);
    world.declare(&["shop"]).take("deployments.md", 0, &[("postgres://etl@pgbouncer.internal:6432/dw", &url)]);
    world.copy_orders("shop", "warehouse").apply();
    world.assert_orders_in("copied");
}

#[test]
fn a_bastion() {
    let world = World::new(Kind::Mariadb);
    let bastion = Extra::start("bastion", &[&format!("127.0.0.1:{}", world.shop.port())]);
    let host = format!("[127.0.0.1]:{} {}", bastion.port, ssh_key("host.pub"));
    world.project.write("keys/etl", &ssh_key("ed25519")).write("keys/known_hosts", &host);
    let login = format!("{}@127.0.0.1:{}", setting("SFTP_USER"), bastion.port);
    let swaps = [("mysql://etl@db.internal/shop", &*world.shop.url()), ("etl@bastion.example.com", &login)];
    world.declare(&["warehouse"]).take("deployments.md", 1, &swaps).copy_orders("shop", "warehouse").apply();
    world.assert_orders_in("copied");
}

#[test]
fn mysql_with_a_private_authority() {
    let world = World::new(Kind::Mysql);
    world.project.write("certs/ca.pem", &fs::read_to_string(format!("{}/ca.pem", setting("CERTIFICATES"))).unwrap());
    let url = world.shop_url().replace("127.0.0.1", "localhost");
    world.declare(&["warehouse"]).take("mysql.md", 0, &[("mysql://etl@db.internal:3306/shop", &url)]);
    world.copy_orders("shop", "warehouse").apply();
    world.assert_orders_in("copied");
}

/// With PostgreSQL's driver, for want of SQL Server.
#[test]
fn odbc() {
    let world = World::new(Kind::Postgres);
    let (port, name) = (world.shop.port(), &world.shop.name);
    let place = format!("127.0.0.1;Port={port};Database={name};UID={name}");
    let swaps =
        [("ODBC Driver 18 for SQL Server", "PostgreSQL Unicode"), ("erp.internal,1433;Database=erp;UID=etl", &place)];
    world.declare(&["warehouse"]).take("odbc.md", 0, &swaps).copy_orders("erp", "warehouse");
    world.apply_with(&[], &[("ERP_PASSWORD", PASSWORD)]);
    world.assert_orders_in("copied");
}

#[test]
fn sqlite() {
    let (world, mart) = (World::new(Kind::Sqlite), Db::new(Kind::Sqlite));
    fs::create_dir(world.project.path().join("data")).unwrap();
    fs::copy(world.shop.folder.path().join("data.db"), world.project.path().join("data/shop.db")).unwrap();
    world.take("sqlite.md", 0, &[("sqlite:///srv/mart.db", &mart.url())]).copy_orders("shop", "mart").apply();
    assert_eq!(mart.sql("select sum(id) from copied"), "7043");
}

#[test]
fn s3_and_sftp() {
    let (world, lake, bank) = (World::new(Kind::Sqlite), Remote::new(Server::S3), Remote::new(Server::Sftp));
    bank.write([("payments.csv", "id\n1\n")]);
    let host = format!("[127.0.0.1]:{} {}", bank.port(), ssh_key("host.pub"));
    world.project.write("home/.ssh/bank", &ssh_key("ed25519")).write("keys/known_hosts", &host);
    let (bucket, outbox) = (format!("{}&", lake.url()), bank.url());
    let swaps = [
        ("s3://acme-lake/raw?", &*bucket),
        ("sftp://acme@sftp.bank.example/~/outbox", outbox.split('?').next().unwrap()),
    ];
    world.take("stores.md", 0, &swaps);
    world.complete("from: { link: bank, path: payments.csv }", "to: { link: lake, path: p.csv, mode: replace }");
    let home = world.project.path().join("home");
    world.apply_with(&[], &[("HOME", home.to_str().unwrap()), ("BANK_KEY_PASSPHRASE", "not-needed")]);
    assert_eq!(lake.read("p.csv"), "id\n1\n");
}
