"""Copies TPC-H lineitem to PostgreSQL, Parquet and MariaDB in one apply, then upserts what changed in a second."""

import argparse
import json

from lab import KEY, Lab, job, open_lab

CHANGE = "l_quantity = l_quantity + 1, l_comment = 'changed', updated_at = clock_timestamp()"


def apply_and_check(lab: Lab, title: str, command: str) -> None:
    lab.settle()
    measure = lab.measure(command)
    print(f"{title}: {measure.seconds:.1f} s, {measure.cpu:.1f} s of CPU, {measure.mib:.0f} MiB")
    for report in json.loads(measure.output)["jobs"]:
        print("  {name}: {rows_written} rows, {splits} splits, {seconds:.1f} s".format(**report))
    expected = lab.postgres_checksum("src", "lineitem")
    found = {
        "psql": lab.postgres_checksum("dst", "lineitem"),
        "mariadb": lab.mariadb_checksum("dst", "lineitem"),
        "DuckDB": lab.file_checksum("read_parquet('lineitem/*.parquet')"),
    }
    if set(found.values()) != {expected}:
        raise SystemExit(f"the source has {expected}, and the copies {found}")
    print(f"  {', '.join(found)} find the source's rows and checksum: {expected}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    with open_lab() as lab:
        lab.generate(scale)
        stamp = "add updated_at timestamptz not null default now()"
        lab.shell(lab.psql("src", f"alter table lineitem {stamp}, add primary key ({KEY})"))
        changes, upsert = {"table": "lineitem", "cursor": "updated_at"}, {"table": "lineitem", "mode": "upsert"}
        jobs = {
            "postgres": job("src", changes, "dst", upsert),
            "parquet": job("src", {"table": "lineitem"}, "files", {"path": "lineitem", "format": "parquet"}),
            "mariadb": job("src", changes, "maria_dst", upsert),
        }
        command = lab.engine("lineitem", jobs)
        apply_and_check(lab, "first apply", command)
        lab.shell(lab.psql("src", f"update lineitem set {CHANGE} where l_orderkey % 100 = 7"))
        apply_and_check(lab, "second apply", command)


if __name__ == "__main__":
    main()
