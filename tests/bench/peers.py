"""How each peer is asked to do a piece of work."""

import shlex

from lab import TOOLS, Lab

DLT = """
import sys, dlt
from dlt.sources.sql_database import sql_table
source, table, target, name = sys.argv[1:]
rows = sql_table(source, table, backend="connectorx").with_name(name)
rows.apply_hints(table_name=name)
dlt.pipeline("bench", "out/dlt", dlt.destinations.postgres(target), dataset_name="public").run(rows, loader_file_format="csv")
"""


def load(extension: str) -> str:
    """The statement that loads one of DuckDB's extensions from its package."""
    path = next((TOOLS / "peers/duckdb").rglob(f"{extension}.duckdb_extension"))
    return f"load '{path}';"


def duckdb(lab: Lab, statements: str, **attached: str) -> str:
    """`attached` gives an alias to each database that the statements use."""
    places = {
        "src": ("postgres", lab.postgres_url("src")),
        "dst": ("postgres", lab.postgres_url("dst")),
        "maria_src": ("mysql", f"host=127.0.0.1 port={lab.mariadb_port} user=root database=src compress=false"),
        "maria_dst": ("mysql", f"host=127.0.0.1 port={lab.mariadb_port} user=root database=dst compress=false"),
        "sqlite_src": ("sqlite", "src.db"),
        "sqlite_dst": ("sqlite", "out/dst.db"),
    }
    home = TOOLS / "peers/duckdb"
    script = "set autoinstall_known_extensions = false;"
    for alias, link in attached.items():
        kind, address = places[link]
        script += load(f"{kind}_scanner") + f" attach '{address}' as {alias} (type {kind});"
    # The program itself, without the Python script that starts it.
    program = max((path for path in home.rglob("duckdb") if path.is_file()), key=lambda path: path.stat().st_size)
    return f"{program} -bail -c {shlex.quote(script + statements)}"


def ingestr(source: str, table: str, target: str, name: str, flags: str = "") -> str:
    return (
        f"INGESTR_DISABLE_TELEMETRY=true {TOOLS}/peers/ingestr/bin/ingestr ingest --yes --progress log --no-load-timestamp"
        f" --source-uri '{source}' --source-table {table} --dest-uri '{target}' --dest-table {name} {flags}"
    )


def sling(source: str, table: str, target: str, name: str) -> str:
    programs = (path for path in (TOOLS / "peers/sling").rglob("sling*") if path.is_file())
    program = max(programs, key=lambda path: path.stat().st_size, default="sling")
    return (
        f"SLING_DISABLE_TELEMETRY=true SLING_DIRECT_INSERT=true SLING_HOME_DIR=out/sling {program} run --mode full-refresh"
        f" --src-conn '{source}?sslmode=disable' --src-stream {table} --tgt-conn '{target}?sslmode=disable' --tgt-object {name}"
    )


def dlt(source: str, table: str, target: str, name: str) -> str:
    python = f"RUNTIME__DLTHUB_TELEMETRY=false {TOOLS}/peers/dlt/bin/python"
    return f"{python} -c {shlex.quote(DLT)} {source} {table} {target} {name}"


def pgcopydb(source: str, table: str, target: str) -> str:
    return (
        f"printf '[include-only-table]\\n{table}\\n' > out/filter.ini;"
        f" pgcopydb clone --dir out/pgcopydb --filters out/filter.ini --source {source} --target {target}"
    )
