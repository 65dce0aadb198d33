"""`engine verify`, beside the engine's own copy of the same table."""

from lab import Lab, job
from works import Work


def verifying(lab: Lab) -> list[Work]:
    def work(name: str, title: str, target: str, writes: dict[str, str], drop: str) -> Work:
        def apply(table: str) -> str:
            named = {key: value.format(table) for key, value in writes.items()}
            return lab.engine(f"{name}_{table}", {table: job("src", {"table": "lineitem"}, target, named)})

        verify = apply("verified").replace(" apply ", " verify ")
        # `verify` exits with 1 on a difference, and the other rows check the copies with independent clients.
        reset = f"{drop}; {verify} || {apply('verified')}"
        return Work(name, f"`verify`, {title}", 1.0, reset, {"floor": apply("copied"), "engine": verify}, str, "")

    table, drop = {"table": "{}"}, "drop table if exists copied"
    return [
        work("verify-pg", "PostgreSQL → PostgreSQL", "dst", table, lab.psql("dst", drop)),
        work("verify-maria", "PostgreSQL → MariaDB", "maria_dst", table, lab.mariadb("dst", drop)),
        work("verify-parquet", "PostgreSQL → Parquet", "files", {"path": "{}.parquet"}, "rm -f copied.parquet"),
    ]
