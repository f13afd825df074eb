"""The public graphs, from a stand-in for their host on loopback."""

import pickle
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from counterflow.errors import InvalidDataError
from training.sources import downloads, load_source


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The content that it serves, by the files' names. Downloads go to `tmp_path`."""
    files = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path[1:], b""))

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(downloads, "ADDRESSES", dict.fromkeys(downloads.ADDRESSES, address))
        monkeypatch.setenv("COUNTERFLOW_DOWNLOADS", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield files
        server.shutdown()


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def cached(root):
    return [path.name for path in root.rglob("*") if path.is_file()]


class Touch:
    """Unpickling it makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize(
    ("name", "file", "folder"),
    [("pubmed", "ind.pubmed.allx", "PubMed"), ("cora-ml", "cora_ml.npz", "cora_ml")],
)
def test_without_a_download_it_says_what_to_do(host, tmp_path, name, file, folder):
    with pytest.raises(InvalidDataError, match="404") as error:
        load_source(name)
    assert file in str(error.value)
    assert str(tmp_path / folder / "raw") in str(error.value)


@pytest.mark.parametrize("name", downloads.CHECKSUMS)
def test_a_wrong_download_is_neither_read_nor_kept(host, tmp_path, name):
    for content in (b"<html>Sign in</html>", pickle.dumps(Touch(tmp_path / "unpickled"))):
        host.update(dict.fromkeys(downloads.CHECKSUMS[name], content))
        with pytest.raises(InvalidDataError, match="does not match the published checksum"):
            load_source(name)
        assert cached(tmp_path) == []


def test_wrong_files_in_the_cache_are_not_read_but_removed(host, tmp_path):
    (raw := tmp_path / "Cora/raw").mkdir(parents=True)
    for file in downloads.CHECKSUMS["cora"]:
        (raw / file).write_bytes(pickle.dumps(Touch(tmp_path / "unpickled")))
    with pytest.raises(InvalidDataError, match="was removed"):
        load_source("cora")
    assert cached(tmp_path) == []


def test_a_cut_file_is_fetched_again_and_a_whole_one_is_not(data_dir, host, tmp_path):
    published = contents_of(data_dir / "planetoid/Cora/raw")
    (raw := tmp_path / "Cora/raw").mkdir(parents=True)
    for file, content in published.items():
        (raw / file).write_bytes(content[:-1] if file == "ind.cora.allx" else content)
    host["ind.cora.allx"] = published["ind.cora.allx"]
    assert contents_of(downloads.fetch("cora", "Cora")) == published


@pytest.mark.parametrize("name", ["Cora", "CiteSeer"])
def test_planetoid_matches_its_plain_copy(data_dir, host, name):
    host.update(contents_of(data_dir / "planetoid" / name / "raw"))
    expected = load_source(data_dir / "planetoid_plain" / name).graph
    for graph in (load_source(name.lower()).graph, load_source(data_dir / "planetoid" / name).graph):
        assert (graph.ids, graph.classes, graph.features) == (
            expected.ids,
            expected.classes,
            expected.features,
        )
        assert (graph.x != expected.x).nnz == 0
        for field in ("edges", "labels", "split"):
            assert np.array_equal(getattr(graph, field), getattr(expected, field))


def test_cora_ml_keeps_its_words(data_dir, host, tmp_path):
    (tmp_path / "cora_ml/raw").mkdir(parents=True)
    shutil.copy(data_dir / "cora_ml/cora_ml.npz", tmp_path / "cora_ml/raw")
    graph, expected = load_source("cora-ml").graph, load_source(data_dir / "cora_ml").graph
    assert (graph.ids, graph.classes, graph.features) == (expected.ids, expected.classes, expected.features)
    assert (graph.x != expected.x).nnz == 0
    assert np.array_equal(graph.labels, expected.labels)
