"""Measures memory and its growth, a long chain of jobs, and a link with latency."""

import argparse
import asyncio
import threading
from statistics import median
from typing import Any

from lab import ENGINE, KEY, Lab, job, open_lab

LATENCY = 0.020


def delaying_proxy(port: int) -> int:
    """Starts a proxy that adds `LATENCY` to each round trip and limits no bandwidth. Returns its port."""
    loop = asyncio.new_event_loop()

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        queue: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(256)

        async def deliver() -> None:
            while (item := await queue.get())[1]:
                await asyncio.sleep(item[0] - loop.time())
                writer.write(item[1])
                await writer.drain()
            writer.close()

        delivering = loop.create_task(deliver())
        while data := await reader.read(1 << 20):
            await queue.put((loop.time() + LATENCY / 2, data))
        await queue.put((0, b""))
        await delivering

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", port, limit=1 << 20)
        await asyncio.gather(relay(reader, to_server), relay(from_server, writer), return_exceptions=True)

    server = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0, limit=1 << 20))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return int(server.sockets[0].getsockname()[1])


def report(lab: Lab, title: str, command: str, runs: int) -> None:
    measures = []
    for _ in range(runs):
        lab.shell("rm -rf out; " + lab.psql("dst", "drop schema if exists copies cascade"))
        lab.settle()
        measures.append(lab.measure(command))
    print(
        f"| {title} | {median(m.seconds for m in measures):.2f} s | {max(m.mib for m in measures):.0f} MiB |",
        flush=True,
    )


def to_postgres(table: str, name: str = "t") -> dict[str, Any]:
    return {name: job("src", {"table": table}, "dst", {"table": f"copies.{name}"})}


def to_parquet(table: str, name: str = "t") -> dict[str, Any]:
    return {name: job("src", {"table": table}, "files", {"path": f"out/{name}", "format": "parquet"})}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=0.2)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    with open_lab() as lab:

        def measure(title: str, jobs: dict[str, Any], flags: str = "", **urls: str) -> None:
            report(lab, title, lab.engine("limits", jobs, flags, **urls), options.runs)

        lab.generate(options.scale * 10, "tenfold")
        lab.generate(options.scale)
        wide = "select g, (select string_agg(md5(g || '-' || h), '') from generate_series(1, 500000) h) as body from generate_series(1, 40) g"
        lab.shell(lab.psql("src", f"create table wide as {wide}", "create table one as table lineitem limit 1"))
        print("| Work | Wall time | Peak memory |\n|---|---|---|")
        for table, size in [
            ("lineitem", "`lineitem`"),
            ("tenfold", "ten times the rows"),
            ("wide", "40 rows of 16 MB"),
        ]:
            measure(f"PostgreSQL → PostgreSQL, {size}", to_postgres(table))
            measure(f"PostgreSQL → Parquet, {size}", to_parquet(table))
        for table, size in [("lineitem", "`lineitem`"), ("tenfold", "ten times the rows")]:
            folder = {"path": "out/t", "format": "parquet"}
            by_day = job("src", {"table": table}, "files", folder | {"partition_by": ["l_shipdate"]})
            measure(f"PostgreSQL → 2,500 Parquet partitions, {size}", {"t": by_day})
            changes = f"select {KEY}, l_tax + 1 as l_tax from {table} where l_orderkey % 10 = 3"
            update = job("src", {"query": changes}, "files", folder | {"mode": "update", "key": KEY.split(", ")})
            jobs = to_parquet(table) | {"u": update | {"depends_on": ["t"]}}
            measure(f"PostgreSQL → Parquet, then an `update` of 10% of it, {size}", jobs)
        eight = {name: jobs[name] for name in "abcdefgh" for jobs in [to_parquet("lineitem", name)]}
        measure("8 Parquet jobs, `--jobs 8`", eight, "--jobs 8")
        measure("The same with `--memory 128MiB`", eight, "--jobs 8 --memory 128MiB")

        far = lab.postgres_url("{}").replace(str(lab.postgres_port), str(delaying_proxy(lab.postgres_port)))
        for table, size in [("one", "One row"), ("lineitem", "`lineitem`")]:
            measure(f"{size}, both links 20 ms away", to_postgres(table), src=far.format("src"), dst=far.format("dst"))

        chain = {
            f"j{n}": to_postgres("one", f"j{n}")[f"j{n}"] | {"depends_on": [f"j{n - 1}"] if n else []}
            for n in range(10_000)
        }
        lab.engine("chain", chain)
        report(lab, "`validate`, a chain of 10,000 jobs", f"{ENGINE} validate chain.yaml", options.runs)


if __name__ == "__main__":
    main()
