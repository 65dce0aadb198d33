"""Runs a Hive metastore and a Spark session in one JVM, and executes the code that tests send to a Unix socket.

Usage: spark.py FOLDER METASTORE_PORT
"""

import contextlib
import io
import json
import os
import socket
import sys
import threading
import traceback
from pathlib import Path
from typing import Any

from pyspark import SparkConf, SparkContext
from pyspark.java_gateway import launch_gateway
from pyspark.sql import SparkSession

LOGGING = """
rootLogger.level = error
rootLogger.appenderRef.out.ref = out
appender.out.type = Console
appender.out.name = out
appender.out.target = SYSTEM_ERR
"""


def configure(home: Path, port: int) -> Any:
    (home / "log4j2.properties").write_text(LOGGING)
    # Nothing runs for long, so compiling well and collecting in parallel only take time from the tests.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Duser.timezone=UTC"
    settings = {
        "spark.master": "local[2]",
        "spark.driver.memory": "1g",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.extraJavaOptions": f"{java} -Djava.io.tmpdir={home} -Dlog4j2.configurationFile=log4j2.properties",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.warehouse.dir": (home / "warehouse").as_uri(),
        # The engine changes tables behind Spark's back.
        "spark.sql.filesourceTableRelationCacheSize": "0",
        "spark.sql.hive.filesourcePartitionFileCacheSize": "0",
        "spark.hadoop.hive.metastore.uris": f"thrift://127.0.0.1:{port}",
        "spark.hadoop.hive.exec.scratchdir": str(home / "scratch"),
        "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
        "spark.hadoop.dfs.replication": "1",
    }
    return SparkConf(loadDefaults=False).setAll(list(settings.items()))


def start_metastore(jvm: Any, home: Path, port: int) -> None:
    """Builds the server that HiveMetaStore's main method builds, which itself can only listen on every interface."""
    hive, thrift = jvm.org.apache.hadoop.hive, jvm.org.apache.thrift
    conf = hive.conf.HiveConf()
    conf.set("javax.jdo.option.ConnectionURL", "jdbc:derby:memory:metastore;create=true")
    conf.set("datanucleus.schema.autoCreateAll", "true")
    # Dropping a database opens a pool of its own, and Spark leaves the default kind out.
    conf.set("datanucleus.connectionPoolingType", "HikariCP")
    conf.set("hive.metastore.schema.verification", "false")
    conf.set("hive.metastore.warehouse.dir", (home / "warehouse").as_uri())
    conf.set("dfs.replication", "1")
    conf.set("hive.hmshandler.retry.interval", "10ms")
    base = getattr(hive.metastore, "HiveMetaStore$HMSHandler")("metastore", conf, False)
    handler = hive.metastore.RetryingHMSHandler.getProxy(conf, base, False)
    listener = thrift.transport.TServerSocket(jvm.java.net.InetSocketAddress("127.0.0.1", port))
    arguments = thrift.server.TThreadPoolServer.Args(listener)
    arguments.processor(hive.metastore.TUGIBasedProcessor(handler))
    arguments.transportFactory(hive.thrift.TUGIContainingTransport.Factory())
    arguments.protocolFactory(thrift.protocol.TBinaryProtocol.Factory())
    threading.Thread(target=thrift.server.TThreadPoolServer(arguments).serve, daemon=True).start()


def execute(spark: Any, folder: str, code: str) -> dict[str, str]:
    """Relative paths start at `folder`, in Python and in Spark. The session's settings are put back afterwards."""
    hadoop, out, before = spark._jvm.org.apache.hadoop, io.StringIO(), spark.conf.getAll
    try:
        os.chdir(folder)
        hadoop.fs.FileSystem.getLocal(spark._jsc.hadoopConfiguration()).setWorkingDirectory(hadoop.fs.Path(folder))
        with contextlib.redirect_stdout(out):
            exec(code, {"spark": spark, "sql": spark.sql, "here": folder, "json": json, "os": os})  # noqa: S102
        return {"out": out.getvalue()}
    except Exception:  # noqa: BLE001 - the test reports it
        return {"error": traceback.format_exc()[:6000]}
    finally:
        spark.catalog.setCurrentDatabase("default")
        for key, value in spark.conf.getAll.items():
            if key not in before:
                spark.conf.unset(key)
            elif value != before[key]:
                spark.conf.set(key, before[key])


def main() -> None:
    home, port = Path(sys.argv[1]).resolve(), int(sys.argv[2])
    home.mkdir(mode=0o700)
    os.chdir(home)
    os.environ.update(TZ="UTC", SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, LC_ALL="C.UTF-8")
    # Tests that connect during the start wait in this socket's queue.
    listener = socket.create_server("socket", family=socket.AF_UNIX, backlog=128)
    conf = configure(home, port)
    gateway = launch_gateway(conf)  # type: ignore[no-untyped-call]
    (home.parent / "spark-jvm.pid").write_text(str(gateway.proc.pid))
    start_metastore(gateway.jvm, home, port)
    spark = SparkSession(SparkContext(conf=conf, gateway=gateway))
    spark.sql("show databases").collect()
    while True:
        connection, _ = listener.accept()
        with (
            contextlib.suppress(OSError, ValueError),
            connection,
            connection.makefile("rw", encoding="utf-8") as stream,
        ):
            request = json.loads(stream.readline())
            print(json.dumps(execute(spark, request["folder"], request["code"])), file=stream)


if __name__ == "__main__":
    main()
