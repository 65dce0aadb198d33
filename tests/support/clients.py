"""Independent clients of S3 (boto3) and HDFS (WebHDFS). Paths start at a test's own folder."""

import functools
import json
import os
import string
import urllib.error
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

BUCKET = "tests"


@functools.cache
def boto() -> Any:
    import boto3

    return boto3.client(
        "s3",
        endpoint_url=f"http://127.0.0.1:{os.environ['ENGINE_TEST_S3_PORT']}",
        aws_access_key_id="tester",
        aws_secret_access_key="s3-s3cret-key",
        region_name="us-east-1",
    )


class Client:
    def __init__(self, folder: str) -> None:
        self.folder = folder

    def names(self, path: str) -> list[str]:
        raise NotImplementedError

    def get(self, path: str) -> bytes:
        raise NotImplementedError

    def put(self, path: str, content: bytes) -> None:
        raise NotImplementedError

    def download(self, path: str) -> None:
        """Copies the files that begin with `path` into the current folder."""
        for name in self.names(path):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(self.get(name))

    def upload(self) -> None:
        """Copies all of the current folder."""
        files = [file for file in Path().rglob("*") if file.is_file()]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda file: self.put(str(file), file.read_bytes()), files))


class S3(Client):
    def names(self, path: str) -> list[str]:
        pages = boto().get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix=f"{self.folder}/{path}")
        keys = (item["Key"].removeprefix(f"{self.folder}/") for page in pages for item in page.get("Contents", []))
        return [key for key in keys if not key.endswith("/")]

    def get(self, path: str) -> bytes:
        return bytes(boto().get_object(Bucket=BUCKET, Key=f"{self.folder}/{path}")["Body"].read())

    def put(self, path: str, content: bytes) -> None:
        boto().put_object(Bucket=BUCKET, Key=f"{self.folder}/{path}", Body=content)

    def remove(self, path: str) -> None:
        boto().delete_object(Bucket=BUCKET, Key=f"{self.folder}/{path}")

    def uploads(self) -> list[dict[str, str]]:
        """Those that are neither completed nor aborted."""
        found = boto().list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
        return [{"Key": it["Key"], "UploadId": it["UploadId"]} for it in found if it["Key"].startswith(self.folder)]

    def expire_uploads(self) -> None:
        for upload in self.uploads():
            boto().abort_multipart_upload(Bucket=BUCKET, **upload)


class Hdfs(Client):
    def ask(self, method: str, path: str, operation: str, content: bytes | None = None) -> bytes:
        name = urllib.parse.quote(f"{self.folder}/{path}")
        url = f"http://127.0.0.1:{os.environ['ENGINE_TEST_WEBHDFS_PORT']}/webhdfs/v1/{name}?user.name=t&op={operation}"
        if content is not None:
            url = json.load(urllib.request.urlopen(urllib.request.Request(url, method=method)))["Location"]
            url = urllib.parse.quote(url, safe=string.punctuation)
        with urllib.request.urlopen(urllib.request.Request(url, content, method=method)) as reply:
            return bytes(reply.read())

    def names(self, path: str, folder: str = "") -> list[str]:
        try:
            children = json.loads(self.ask("GET", folder, "LISTSTATUS"))["FileStatuses"]["FileStatus"]
        except urllib.error.HTTPError as error:
            if error.code != 404:
                raise
            return []
        found = []
        for child in children:
            name = folder + child["pathSuffix"]
            if child["type"] == "DIRECTORY" and (name.startswith(path) or path.startswith(name)):
                found += self.names(path, f"{name}/")
            elif name.startswith(path):
                found.append(name)
        return found

    def get(self, path: str) -> bytes:
        return self.ask("GET", path, "OPEN")

    def put(self, path: str, content: bytes) -> None:
        self.ask("PUT", path, "CREATE&overwrite=true&noredirect=true", content)

    def remove(self, path: str) -> None:
        self.ask("DELETE", path, "DELETE&recursive=true")
