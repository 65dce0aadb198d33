//! The manual. Its examples run as they stand, but for the addresses of their servers.

mod commands;
mod links;
mod manifests;
mod pages;

use std::fs;
use std::path::Path;

use crate::support::{Db, Kind, Outcome, Project};

const PASSWORD: &str = "manual-s3cret";

/// The code blocks of a language on a page of `docs`.
pub fn examples(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("docs").join(page)).unwrap();
    text.split(&format!("```{language}\n")).skip(1).map(|rest| rest.split("```").next().unwrap().into()).collect()
}

/// With each made-up name replaced, so that nothing reaches past the tests' own servers.
#[track_caller]
fn adapted(example: &str, swaps: &[(&str, &str)]) -> String {
    let text = swaps.iter().fold(example.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "the example no longer has {old}");
        text.replace(old, new)
    });
    assert!(![".internal", ".example", "//db"].iter().any(|host| text.contains(host)), "{text}");
    text
}

/// The shop that the examples speak of, and an empty warehouse.
struct World {
    shop: Db,
    warehouse: Db,
    project: Project,
}

impl World {
    fn new(kind: Kind) -> Self {
        let shop = Db::new(kind);
        let (name, time) = (&shop.name, shop.timestamp(6));
        shop.sql(&format!(
            "create table orders (id int primary key, region varchar(2), total decimal(8,2), updated_at {time});
             insert into orders values (1, 'eu', 1.25, '2024-01-01 10:00:00'), (7042, 'us', 2.25, '2024-01-02 10:00:00')"
        ));
        match kind {
            Kind::Sqlite => String::new(),
            Kind::Postgres => shop.sql(&format!("create role {name} superuser login password '{PASSWORD}'")),
            _ => shop.sql(&format!(
                "create user {name}@'127.0.0.1' identified by '{PASSWORD}'; grant all on *.* to {name}@'127.0.0.1'"
            )),
        };
        Self { shop, warehouse: Db::new(Kind::Postgres), project: Project::default() }
    }

    /// For an account that needs [`PASSWORD`].
    fn shop_url(&self) -> String {
        self.shop.url_as(&self.shop.name)
    }

    /// The links that an example uses and does not show.
    fn declare(&self, names: &[&str]) -> &Self {
        let link = |name: &&str| {
            let url = match *name {
                "warehouse" => self.warehouse.url(),
                "lake" => "file:.".into(),
                _ => self.shop.url(),
            };
            format!("{name}: {{ url: {url:?} }}, ")
        };
        self.project.write("links.yaml", &format!("links: {{ {} }}", String::from_iter(names.iter().map(link))));
        self
    }

    /// Takes the page's `nth` manifest.
    #[track_caller]
    fn take(&self, page: &str, nth: usize, swaps: &[(&str, &str)]) -> &Self {
        self.project.write(&format!("example{nth}.yaml"), &adapted(&examples(page, "yaml")[nth], swaps));
        self
    }

    /// Takes one that shows only some keys of a job. `rest` has the others.
    fn complete(&self, keys: &str, rest: &str) -> &Self {
        let indent = if keys.starts_with(' ') { "\n" } else { "\n    " };
        let keys = keys.trim_end().replace('\n', indent);
        self.project.write("job.yaml", &format!("jobs:\n  a:\n    {rest}{indent}{keys}"));
        self
    }

    /// For an example that shows only links.
    fn copy_orders(&self, from: &str, to: &str) -> &Self {
        self.complete(
            &format!("from: {{ link: {from}, table: orders }}"),
            &format!("to: {{ link: {to}, table: copied, mode: replace }}"),
        )
    }

    #[track_caller]
    fn apply_with(&self, flags: &[&str], more: &[(&str, &str)]) -> Outcome {
        let warehouse = self.warehouse.url();
        let usual = [("SHOP_PASSWORD", PASSWORD), ("WAREHOUSE_URL", &warehouse)];
        let outcome = self.project.start(&[&["apply", "."], flags].concat(), &[&usual, more].concat()).wait();
        outcome.expect(0);
        outcome
    }

    #[track_caller]
    fn apply(&self) -> Outcome {
        self.apply_with(&[], &[])
    }

    #[track_caller]
    fn assert_orders_in(&self, table: &str) {
        assert_eq!(self.warehouse.sql(&format!("select id, total from {table} order by id")), "1\t1.25\n7042\t2.25");
    }
}
