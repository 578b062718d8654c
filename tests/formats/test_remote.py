"""Files on a web server, on loopback."""

import gzip
import re
import threading
import traceback
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_array_equal
from reductions import assert_reads, rows_of

from streamrobust import RobustCovariance, open_data
from streamrobust._errors import without_secrets

X = np.random.default_rng(0).normal(size=(60_000, 4)).round(6)
NAMES = "a", "b", "c", "d"
FRAME, SECRET = pd.DataFrame(X, columns=NAMES), "a-dummy-secret"


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET(send=False)

    def do_GET(self, send=True):
        server, (name, _, query) = self.server, self.path.partition("?")
        if server.failures:
            server.failures -= 1
            return self.send_error(503)
        if query != server.query:
            return self.send_error(403)
        if not (path := server.folder / name.lstrip("/")).is_file():
            return self.send_error(404)
        content = whole = path.read_bytes()
        span = server.ranges and re.match(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        self.send_response(206 if span else 200)
        if span:
            content = whole[int(span[1]) : int(span[2] or len(whole)) + 1]
            self.send_header(
                "Content-Range", f"bytes {span[1]}-{int(span[1]) + len(content) - 1}/{len(whole)}"
            )
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        server.sent += len(content) * send
        self.wfile.write(content * send)


class Server(ThreadingHTTPServer):
    request_queue_size = 64  # a connection that finds the queue full waits a second


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setattr("streamrobust._formats.locations.PAUSES", (0, 0, 0))
    with Server(("127.0.0.1", 0), Handler) as server:
        server.folder, server.ranges, server.query, server.failures, server.sent = tmp_path, True, "", 0, 0
        server.url, server.handle_error = f"http://127.0.0.1:{server.server_port}", lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@cache
def packed_text():
    return gzip.compress(FRAME.to_csv(index=False).encode(), compresslevel=1)


WRITERS = {
    "x.parquet": lambda path: FRAME.to_parquet(path, row_group_size=25_000),
    "x.csv.gz": lambda path: path.write_bytes(packed_text()),
    "x.zarr": lambda path: zarr.create_array(path, data=X, chunks=(20_000, 4), attributes={"columns": NAMES}),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_is_read_behind_a_token_and_after_failures(name, ranges, server):
    WRITERS[name](server.folder / name)
    server.ranges, server.query, server.failures = ranges, f"token={SECRET}&v=1.2", 2
    source = open_data(f"{server.url}/{name}?{server.query}")
    server.failures = 2
    assert_reads(source, X, NAMES)


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_a_chunk_that_the_server_lacks_is_named(zarr_format, server):
    zarr.create_array(server.folder / "x.zarr", data=X[:2000], chunks=(100, 4), zarr_format=zarr_format)
    key = "17.0" if zarr_format == 2 else "c/17/0"
    (server.folder / "x.zarr" / key).unlink()
    with pytest.warns(UserWarning, match=f"^1 chunk.* not stored, beginning with '{key}'"):
        rows_of(open_data(f"{server.url}/x.zarr"))


def test_a_chunk_that_a_served_shard_lacks_is_named(server):
    array = zarr.create_array(server.folder / "x.zarr", data=X[:600], chunks=(100, 4), shards=(300, 4))
    array[400:500] = 0
    server.ranges = False
    with pytest.warns(UserWarning, match="^1 chunk.* not stored, beginning with 'c/1/0'"):
        rows_of(open_data(f"{server.url}/x.zarr"))


def test_parquet_is_fetched_once_a_pass_and_only_the_chosen_columns(server):
    WRITERS["x.parquet"](path := server.folder / "x.parquet")
    for columns, most in (NAMES, 1.3), (["b"], 0.5):
        source = open_data(f"{server.url}/x.parquet", columns=columns)
        server.sent = 0
        assert_array_equal(rows_of(source), FRAME[list(columns)])
        assert server.sent < most * path.stat().st_size


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fault", ["refused", "down", "later", "damaged", "absent"])
def test_no_secret_reaches_a_traceback(name, fault, server):
    WRITERS[name](path := server.folder / name)
    url = f"{server.url.replace('//', f'//me:{SECRET}@')}/{'no' * (fault == 'absent')}{name}?token={SECRET}"
    server.query, server.failures = f"token={SECRET}" * (fault != "refused"), 1000 * (fault == "down")
    if fault == "damaged":
        (path / "c/1/0" if path.is_dir() else path).write_bytes(b"junk")
    if (fault, name) == ("later", "x.csv.gz"):
        pytest.skip("text is read only once")
    with pytest.raises((OSError, ValueError), match=f"127.0.0.1:{server.server_port}/") as caught:
        source = open_data(url)
        server.failures = 1000 * (fault == "later")
        rows_of(source)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


def test_no_secret_reaches_a_model_a_checkpoint_or_a_report(server):
    WRITERS["x.parquet"](server.folder / "x.parquet")
    server.query, out = f"token={SECRET}", server.folder / "out"
    url = f"{server.url.replace('//', f'//me:{SECRET}@')}/x.parquet?{server.query}"
    model = RobustCovariance(checkpoint=out / "kept").fit(source := open_data(url))
    model.save(out / "model")
    model.report(url, out / "report.html")
    written = b"".join(path.read_bytes() for path in out.rglob("*") if path.is_file())
    assert SECRET.encode() not in written + repr([source, source.array]).encode()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("at 'http://me:p/w@h/x?k=s' and s3://t@b/y?v=1 too", "at 'http://h/x' and s3://b/y too"),
        ("http://me:p@w@h:80/x", "http://h:80/x"),
        ("http://h:80/x@2.zarr", "http://h:80/x@2.zarr"),
        ("what?.csv", "what?.csv"),
    ],
)
def test_secrets_are_cut_from_any_text(text, expected):
    assert without_secrets(text) == expected
