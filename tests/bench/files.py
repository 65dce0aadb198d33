"""Work on files and object stores. No native tool does it, so DuckDB is the floor."""

import shlex
import sys
from collections.abc import Callable
from typing import Any

import peers
from lab import Lab, job
from works import Work

S3_KEY, S3_SECRET = "tester", "s3-s3cret-key"
CLEAR = """
import sys, pyarrow.fs
endpoint, key, secret = sys.argv[1:]
s3 = pyarrow.fs.S3FileSystem(access_key=key, secret_key=secret, endpoint_override=endpoint, scheme="http", region="us-east-1")
s3.delete_dir_contents("tests/bench", missing_dir_ok=True)
"""


def files(lab: Lab) -> list[Work]:
    whole, table = lab.postgres_checksum("src", "lineitem"), {"table": "lineitem"}
    endpoint, stored = f"127.0.0.1:{lab.s3_port}", "tests/bench/lineitem.parquet"
    empty = "rm -rf out; mkdir out"

    def work(name: str, title: str, reset: str, floor: str, engine: str, checksum: Callable[[], str]) -> Work:
        return Work(name, f"{title}, beside DuckDB", 1.0, reset, {"floor": floor, "engine": engine}, checksum, whole)

    def engine(name: str, source: str, reads: dict[str, Any], target: str, writes: dict[str, Any]) -> str:
        return lab.engine(name, {name: job(source, reads, target, writes)})

    def with_s3(statements: str, **attached: str) -> str:
        secret = (
            f"create secret (type s3, key_id '{S3_KEY}', secret '{S3_SECRET}', region 'us-east-1',"
            f" endpoint '{endpoint}', url_style 'path', use_ssl false)"
        )
        return peers.duckdb(lab, f"{peers.load('httpfs')} {secret}; {statements}", **attached)

    def in_s3() -> str:
        lab.shell(with_s3(f"copy (from 's3://{stored}') to 'out/check.parquet'"))
        return lab.file_checksum("read_parquet('out/check.parquet')")

    keys = (
        f"AWS_ACCESS_KEY_ID={S3_KEY} AWS_SECRET_ACCESS_KEY={S3_SECRET} AWS_REGION=us-east-1"
        f" AWS_ENDPOINT_URL=http://{endpoint} AWS_ALLOW_HTTP=true"
    )
    upload = job("src", table, "s3", {"path": "lineitem.parquet"})
    remove = f"AWS_EC2_METADATA_DISABLED=true {sys.executable} -c {shlex.quote(CLEAR)} {endpoint} {S3_KEY} {S3_SECRET}"
    export = peers.duckdb(lab, "copy (from 'lineitem.parquet') to 'lineitem.jsonl' (format json)")
    drop = lab.psql("dst", "set client_min_messages = error", "drop table if exists lineitem cascade")
    partitioned = {"path": "out/lineitem", "format": "parquet", "partition_by": ["l_shipmode"]}

    return [
        work(
            "csv-parquet",
            "CSV → Parquet",
            empty,
            peers.duckdb(lab, "copy (from 'lineitem.csv') to 'out/lineitem.parquet'"),
            engine("csv_parquet", "files", {"path": "lineitem.csv"}, "files", {"path": "out/lineitem.parquet"}),
            lambda: lab.file_checksum("read_parquet('out/lineitem.parquet')"),
        ),
        work(
            "jsonl-pg",
            "JSON Lines → PostgreSQL",
            f"[[ -e lineitem.jsonl ]] || {export}; {drop}",
            peers.duckdb(lab, "create table d.lineitem as from 'lineitem.jsonl'", d="dst"),
            engine("jsonl_pg", "files", {"path": "lineitem.jsonl"}, "dst", table),
            lambda: lab.postgres_checksum("dst", "lineitem"),
        ),
        work(
            "pg-s3",
            "PostgreSQL → S3",
            f"{empty}; {remove}",
            with_s3(f"copy s.lineitem to 's3://{stored}'", s="src"),
            f"{keys} {lab.engine('pg_s3', {'pg_s3': upload}, s3='s3://tests/bench')}",
            in_s3,
        ),
        work(
            "partitioned",
            "PostgreSQL → partitioned Parquet",
            empty,
            peers.duckdb(lab, "copy s.lineitem to 'out/lineitem' (format parquet, partition_by l_shipmode)", s="src"),
            engine("partitioned", "src", table, "files", partitioned),
            lambda: lab.file_checksum("read_parquet('out/lineitem/*/*.parquet', hive_partitioning = true)"),
        ),
    ]
