"""History and deletes, beside the SQL that one would write by hand to do the same."""

from lab import COLUMNS, KEY, Lab, job
from works import Work

SAME_KEY = " and ".join(f"t.{name} = s.{name}" for name in KEY.split(", "))


def changes(lab: Lab) -> list[Work]:
    def pipe(query: str, *statements: str) -> str:
        return f"{lab.psql('src', f'copy ({query}) to stdout (format binary)')} | {lab.psql('dst', *statements)}"

    def apply(name: str, table: str, reads: dict[str, str], **writes: str) -> str:
        return lab.engine(name, {name: job("src", {"table": table, **reads}, "dst", {"table": "kept", **writes})})

    drop = lab.psql("dst", "set client_min_messages = error", "drop table if exists kept")
    vacuum = lab.psql("dst", "vacuum analyze kept")
    stage = ["copy s from stdin (format binary)", "analyze s"]
    old, new = (", ".join(f"{side}.{name}" for name in COLUMNS) for side in "ts")
    versions = [
        f"create temp table s as select {', '.join(COLUMNS)} from kept limit 0",
        *stage,
        f"update kept t set valid_to = now() from s where {SAME_KEY} and valid_to is null and ({old}) is distinct from ({new})",
        f"insert into kept select *, now() from s where not exists (select from kept t where {SAME_KEY} and valid_to is null)",
    ]
    first = lab.engine(
        "first",
        {"scd2": job("src", {"table": "lineitem"}, "dst", {"table": "kept", "mode": "scd2", "key": KEY.split(", ")})},
    )
    follow = apply("deletes", "thinned", {"cursor": "l_orderkey"}, mode="upsert", deletes="delete")
    vanished = pipe("select * from lineitem where l_orderkey % 100 = 3", "copy kept from stdin (format binary)")
    removal = [
        f"create temp table s as select {KEY} from kept limit 0",
        *stage,
        f"delete from kept t where not exists (select from s where {SAME_KEY})",
    ]
    return [
        Work(
            "scd2",
            "`scd2`, 10% of the rows changed",
            1.3,
            f"{drop}; {first}; {vacuum}",
            {"floor": pipe("table merged", *versions), "engine": apply("scd2", "merged", {}, mode="scd2")},
            lambda: lab.postgres_checksum("dst", "kept where valid_to is null"),
            lab.postgres_checksum("src", "merged"),
        ),
        Work(
            "deletes",
            "Find and delete 1% of the rows",
            1.3,
            f"{drop}; {follow}; {vanished}; {vacuum}",
            {"floor": pipe(f"select {KEY} from thinned", *removal), "engine": follow},
            lambda: lab.postgres_checksum("dst", "kept"),
            lab.postgres_checksum("src", "thinned"),
        ),
    ]
