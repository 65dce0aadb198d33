//! Runs the manifests that `docs/incremental.md` shows.

use super::{Pair, days_ago};
use crate::manual::examples;
use crate::support::Kind;

#[test]
fn the_examples_of_the_manual_run() {
    let day = days_ago(3);
    let pair = Pair::between(Kind::Mysql, Kind::Postgres, &format!(
        "create table orders (id int primary key, total decimal(8,2), created_at datetime, updated_at datetime(6));
         insert into orders values (1, 10, '{day} 02:00', now(6)), (2, 20, '{day} 03:00', now(6));
         create table customers (id int primary key, city text, updated_at datetime(6)); insert into customers values (1, 'Oslo', now(6))"
    ));
    let (commands, jobs) = (examples("incremental.md", "sh").concat(), examples("incremental.md", "yaml"));
    let (shop, warehouse) = (pair.source.url(), pair.target.url());
    let links = format!(
        "links: {{ shop: {{ url: {shop:?} }}, warehouse: {{ url: {warehouse:?} }}, inbox: {{ url: 'file:.' }} }}"
    );
    let delivery = pair.project.write("deliveries/1.csv", "id\n1\n").path().join("deliveries/1.csv");
    std::fs::File::open(delivery).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    pair.project.write("links.yaml", &links).write("jobs.yaml", &jobs.join("---\n")).apply().expect(0);

    pair.write("delete from orders where id = 2; update orders set total = 11, updated_at = now(6); update customers set city = 'Lima', updated_at = now(6)");
    pair.project.apply().expect(0);
    assert_eq!(pair.target.sql("select total from raw.orders where deleted_at is null"), "11.00");
    assert_eq!(
        pair.target.sql("select city, valid_to is null from raw.customer_history order by valid_from"),
        "Oslo\tf\nLima\tt"
    );
    assert_eq!(pair.target.sql("select * from raw.deliveries"), "1\tdeliveries/1.csv");
    let revenue = || pair.target.sql("select day, revenue from kpi.daily_revenue where orders > 0");
    assert_eq!(revenue(), format!("{day}\t30.00"));

    let command = commands
        .lines()
        .find(|line| line.starts_with("engine backfill"))
        .unwrap()
        .replace("manifests/", ".")
        .replace("2026-03-05", &day);
    pair.project.run(&Vec::from_iter(command.split(' ').skip(1))).expect(0);
    pair.project.apply().expect(0);
    assert_eq!(revenue(), format!("{day}\t11.00"));
}
