"""The pieces of work that are compared: how to set each up, each tool's command, and how to check the result."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import peers
from lab import COLUMNS, DEFINITION, KEY, Lab, job

TINY_TABLES = [f"t{number}" for number in range(100)]


@dataclass(frozen=True)
class Work:
    name: str
    title: str
    target: float | None
    reset: str
    commands: dict[str, str]
    checksum: Callable[[], str]
    expected: str


def make_sources(lab: Lab, scale: float) -> None:
    lab.generate(scale)
    export = lab.psql("src", "copy lineitem to stdout")
    load = f"create table lineitem ({DEFINITION}); load data local infile '/dev/stdin' into table lineitem"
    lab.shell(f"{export} | {lab.mariadb('src', load)}")
    lab.shell(f"sqlite3 src.db 'create table lineitem ({DEFINITION})' '.import --csv --skip 1 lineitem.csv lineitem'")
    lab.shell(peers.duckdb(lab, "copy s.lineitem to 'lineitem.parquet'", s="src"))
    changed = ", ".join("l_tax + 1" if name == "l_tax" else name for name in COLUMNS)
    tiny = [
        f"create table tiny.{name} (like lineitem); insert into tiny.{name} table lineitem limit 10"
        for name in TINY_TABLES
    ]
    lab.shell(
        lab.psql(
            "src",
            f"create table changes (like lineitem); insert into changes select {changed} from lineitem where l_orderkey % 10 = 3",
            "create table merged (like lineitem)",
            "insert into merged select * from lineitem where l_orderkey % 10 <> 3 union all table changes",
            "create table thinned (like lineitem); insert into thinned select * from lineitem where l_orderkey % 100 <> 3",
            *(f"alter table {name} add primary key ({KEY})" for name in ("merged", "thinned")),
            "create table one (like lineitem); insert into one table lineitem limit 1; create schema tiny",
            *tiny,
        )
    )
    lab.shell(lab.psql("src", "vacuum analyze"))
    lab.shell(f"{lab.psql('src', 'copy one to stdout (format binary)')} > one.copy")


def works(lab: Lab) -> list[Work]:
    src, dst, whole = lab.postgres_url("src"), lab.postgres_url("dst"), lab.postgres_checksum("src", "lineitem")
    create = f"create table lineitem ({DEFINITION})"
    table = {"table": "lineitem"}

    def copy_out(name: str = "lineitem", form: str = "binary") -> str:
        return lab.psql("src", f"copy {name} to stdout (format {form})")

    def copy_in(before: str, form: str = "binary") -> str:
        return lab.psql("dst", before, f"copy lineitem from stdin (format {form})")

    def engine(name: str, source: str, reads: dict[str, Any], target: str, writes: dict[str, Any]) -> str:
        return lab.engine(name, {name: job(source, reads, target, writes)})

    def duck(source: str, target: str) -> str:
        return peers.duckdb(lab, "create table d.lineitem as from s.lineitem", s=source, d=target)

    def in_postgres() -> str:
        return lab.postgres_checksum("dst", "lineitem")

    def in_sqlite() -> str:
        lab.shell("sqlite3 -csv -header out/dst.db 'select * from lineitem' > out/check.csv")
        return lab.file_checksum("read_csv('out/check.csv', all_varchar = true)")

    # The engine's state tables stay, as they do in a target that it has written before.
    empty = "rm -rf out; mkdir out; " + lab.psql(
        "dst",
        "set client_min_messages = error",
        "drop table if exists lineitem, staged cascade",
        "drop schema if exists tiny cascade",
    )
    full = f"{empty}; {copy_out()} | {lab.psql('dst', create, 'copy lineitem from stdin (format binary, freeze)', f'alter table lineitem add primary key ({KEY})', 'analyze lineitem')}"
    assignments = ", ".join(f"{name} = excluded.{name}" for name in COLUMNS if name not in KEY)
    merge = f"insert into lineitem select * from staged on conflict ({KEY}) do update set {assignments}"
    stage = ["create temp table staged (like lineitem)", "copy staged from stdin (format binary)", merge]
    all_tiny = f"({' union all '.join(f'table tiny.{name}' for name in TINY_TABLES)}) tiny"
    refill = "begin; call postgres_execute('d', '{} lineitem'); insert into d.lineitem from s.lineitem; commit"
    from_parquet = peers.duckdb(lab, "copy (from 'lineitem.parquet') to '/dev/stdout' (format csv, header false)")
    mariadb_load = f"{create}; load data local infile '/dev/stdin' into table lineitem"

    return [
        Work(
            "pg-pg",
            "PostgreSQL → PostgreSQL",
            1.0,
            empty,
            {
                "floor": f"{copy_out()} | {copy_in(create)}",
                "engine": engine("pg_pg", "src", table, "dst", table),
                "duckdb": duck("src", "dst"),
                "ingestr": peers.ingestr(src, "public.lineitem", dst, "public.lineitem"),
                "dlt": peers.dlt(src, "lineitem", dst, "lineitem"),
                "sling": peers.sling(src, "public.lineitem", dst, "public.lineitem"),
                "pgcopydb": peers.pgcopydb(src, "public.lineitem", dst),
            },
            in_postgres,
            whole,
        ),
        Work(
            "pg-parquet",
            "PostgreSQL → Parquet",
            0.9,
            empty,
            {
                "floor": f"{copy_out(form='csv')} > /dev/null",
                "engine": engine("pg_parquet", "src", table, "files", {"path": "out/lineitem.parquet"}),
                "duckdb": peers.duckdb(lab, "copy s.lineitem to 'out/lineitem.parquet'", s="src"),
                "ingestr": peers.ingestr(src, "public.lineitem", "parquet://out/lineitem.parquet", "public.lineitem"),
            },
            lambda: lab.file_checksum("read_parquet('out/lineitem.parquet')"),
            whole,
        ),
        Work(
            "maria-pg",
            "MariaDB → PostgreSQL",
            0.7,
            empty,
            {
                "floor": f"{lab.mariadb('src', 'select * from lineitem')} | {copy_in(create, 'text')}",
                "engine": engine("maria_pg", "maria_src", table, "dst", table),
                "duckdb": duck("maria_src", "dst"),
                "ingestr": peers.ingestr(lab.mariadb_url("src"), "src.lineitem", dst, "public.lineitem"),
            },
            in_postgres,
            whole,
        ),
        Work(
            "csv-pg",
            "CSV → PostgreSQL",
            0.55,
            empty,
            {
                "floor": lab.psql("dst", create, "\\copy lineitem from lineitem.csv (format csv, header)"),
                "engine": engine("csv_pg", "files", {"path": "lineitem.csv"}, "dst", table),
                "duckdb": peers.duckdb(lab, "create table d.lineitem as from 'lineitem.csv'", d="dst"),
                "ingestr": peers.ingestr("csv://lineitem.csv", "lineitem", dst, "public.lineitem"),
            },
            in_postgres,
            whole,
        ),
        Work(
            "pg-maria",
            "PostgreSQL → MariaDB",
            0.85,
            lab.mariadb("dst", "drop table if exists lineitem"),
            {
                "floor": f"{copy_out(form='text')} | {lab.mariadb('dst', mariadb_load)}",
                "engine": engine("pg_maria", "src", table, "maria_dst", table),
                "duckdb": duck("src", "maria_dst"),
                "ingestr": peers.ingestr(src, "public.lineitem", lab.mariadb_url("dst"), "dst.lineitem"),
            },
            lambda: lab.mariadb_checksum("dst", "lineitem"),
            whole,
        ),
        Work(
            "upsert",
            "Upsert of 10% of the rows",
            1.1,
            full,
            {
                "floor": f"{copy_out('changes')} | {lab.psql('dst', *stage)}",
                "engine": engine(
                    "upsert", "src", {"table": "changes"}, "dst", {**table, "mode": "upsert", "key": KEY.split(", ")}
                ),
                "duckdb": peers.duckdb(
                    lab,
                    f"create table d.staged as from s.changes; call postgres_execute('d', '{merge}; drop table staged')",
                    s="src",
                    d="dst",
                ),
                "ingestr": peers.ingestr(
                    src,
                    "public.changes",
                    dst,
                    "public.lineitem",
                    "--incremental-strategy merge --primary-key l_orderkey --primary-key l_linenumber",
                ),
            },
            in_postgres,
            lab.postgres_checksum("src", "merged"),
        ),
        Work(
            "replace",
            "Replace a table with a key",
            1.1,
            f"{full}; {lab.psql('dst', 'update lineitem set l_tax = 9 where l_orderkey = 1')}",
            {
                "floor": f"{copy_out()} | {copy_in('truncate lineitem')}",
                "engine": engine("replace", "src", table, "dst", table),
                "duckdb": peers.duckdb(lab, refill.format("truncate"), s="src", d="dst"),
                "ingestr": peers.ingestr(
                    src,
                    "public.lineitem",
                    dst,
                    "public.lineitem",
                    "--primary-key l_orderkey --primary-key l_linenumber",
                ),
            },
            in_postgres,
            whole,
        ),
        Work(
            "tiny",
            "100 tiny tables",
            2,
            empty,
            {
                "floor": f"pg_dump -n tiny {src} | psql -Xq -v ON_ERROR_STOP=1 {dst}",
                "engine": lab.engine(
                    "tiny",
                    {
                        name: job("src", {"table": f"tiny.{name}"}, "dst", {"table": f"tiny.{name}"})
                        for name in TINY_TABLES
                    },
                ),
                "duckdb": peers.duckdb(
                    lab,
                    "create schema d.tiny;"
                    + "".join(f"create table d.tiny.{name} as from s.tiny.{name};" for name in TINY_TABLES),
                    s="src",
                    d="dst",
                ),
                "ingestr": "; ".join(peers.ingestr(src, f"tiny.{name}", dst, f"tiny.{name}") for name in TINY_TABLES),
            },
            lambda: lab.postgres_checksum("dst", all_tiny),
            lab.postgres_checksum("src", all_tiny),
        ),
        Work(
            "one-row",
            "One row, start to exit",
            3,
            empty,
            {
                "floor": f"{copy_in(create)} < one.copy",
                "engine": engine("one_row", "src", {"table": "one"}, "dst", table),
                "duckdb": peers.duckdb(lab, "create table d.lineitem as from s.one", s="src", d="dst"),
                "ingestr": peers.ingestr(src, "public.one", dst, "public.lineitem"),
            },
            in_postgres,
            lab.postgres_checksum("src", "one"),
        ),
        Work(
            "pg-sqlite",
            "PostgreSQL → SQLite",
            None,
            empty,
            {
                "floor": f"{copy_out(form='csv')} | sqlite3 out/dst.db '{create}' '.import --csv /dev/stdin lineitem'",
                "engine": engine("pg_sqlite", "src", table, "sqlite_dst", table),
                "duckdb": duck("src", "sqlite_dst"),
                "ingestr": peers.ingestr(src, "public.lineitem", f"sqlite:///{lab.folder}/out/dst.db", "lineitem"),
            },
            in_sqlite,
            whole,
        ),
        Work(
            "sqlite-pg",
            "SQLite → PostgreSQL",
            None,
            empty,
            {
                "floor": f"sqlite3 -tabs src.db 'select * from lineitem' | {copy_in(create, 'text')}",
                "engine": engine("sqlite_pg", "sqlite_src", table, "dst", table),
                "duckdb": duck("sqlite_src", "dst"),
                "ingestr": peers.ingestr(f"sqlite:///{lab.folder}/src.db", "lineitem", dst, "public.lineitem"),
            },
            in_postgres,
            whole,
        ),
        Work(
            "parquet-pg",
            "Parquet → PostgreSQL",
            None,
            empty,
            {
                "floor": f"{from_parquet} | {copy_in(create, 'csv')}",
                "engine": engine("parquet_pg", "files", {"path": "lineitem.parquet"}, "dst", table),
                "duckdb": peers.duckdb(lab, "create table d.lineitem as from 'lineitem.parquet'", d="dst"),
                "ingestr": peers.ingestr("parquet://lineitem.parquet", "lineitem", dst, "public.lineitem"),
            },
            in_postgres,
            whole,
        ),
        Work(
            "view",
            "Replace a table with a view",
            None,
            f"{full}; {lab.psql('dst', 'create view seen as table lineitem', 'update lineitem set l_tax = 9 where l_orderkey = 1')}",
            {
                "floor": f"{copy_out()} | {copy_in('delete from lineitem')}",
                "engine": engine("view", "src", table, "dst", table),
                "duckdb": peers.duckdb(lab, refill.format("delete from"), s="src", d="dst"),
                "ingestr": peers.ingestr(src, "public.lineitem", dst, "public.lineitem"),
            },
            lambda: lab.postgres_checksum("dst", "seen"),
            whole,
        ),
    ]
