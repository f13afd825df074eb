"""Fetching the public graphs. Most are pickles, so only the published files are used, or kept."""

import hashlib
import os
from pathlib import Path
from uuid import uuid4

import httpx

from counterflow.errors import InvalidDataError

_PLANETOID = "https://github.com/kimiyoung/planetoid/raw/af6abf468a772cc055bec88c52e4d6f51b7c37e3/data"
ADDRESSES = {
    **dict.fromkeys(("cora", "citeseer", "pubmed"), _PLANETOID),
    "cora-ml": "https://github.com/danielzuegner/gnn-meta-attack/raw/982d900d05f19f0bd061b8d4988310bd7baa5f91/data",
}
CHECKSUMS = {
    "cora": {
        "ind.cora.x": "23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab",
        "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
        "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
        "ind.cora.y": "94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1",
        "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
        "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
        "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
        "ind.cora.test.index": "297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875",
    },
    "citeseer": {
        "ind.citeseer.x": "d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6",
        "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
        "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
        "ind.citeseer.y": "8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924",
        "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
        "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
        "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
        "ind.citeseer.test.index": "2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4",
    },
    "pubmed": {
        "ind.pubmed.x": "fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33",
        "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
        "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
        "ind.pubmed.y": "e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3",
        "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
        "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
        "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
        "ind.pubmed.test.index": "b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5",
    },
    "cora-ml": {"cora_ml.npz": "ffbe4e64857dc6bf38f1877e4312559a064df84b59d0f32f938717de5d5af0fd"},
}
"""Each graph's files, with their SHA-256."""

_MOST_BYTES = 2**26


def is_published(name: str, path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == CHECKSUMS[name][path.name]


def fetch(name: str, folder: str) -> Path:
    """Download any of a graph's files that is missing or wrong, and return their folder."""
    raw = Path(os.environ.get("COUNTERFLOW_DOWNLOADS") or Path.home() / ".cache/counterflow") / folder / "raw"
    wanted, wrong = list(CHECKSUMS[name]), []
    try:
        wanted = [file for file in wanted if not is_published(name, raw / file)]
        for file in wanted:
            if (raw / file).exists():
                (raw / file).unlink()
                wrong.append(file)
        for file in wanted:
            _download(name, raw / file)
    except (OSError, ValueError, httpx.HTTPError) as error:
        removed = (
            f" {', '.join(wrong)} did not match the published checksum, and was removed." if wrong else ""
        )
        raise InvalidDataError(
            f"{name} could not be downloaded ({str(error)[:200]}).{removed} Without a network, fetch "
            f"{', '.join(wanted)} from {ADDRESSES[name]} elsewhere, and put the files in {raw}. "
            "COUNTERFLOW_DOWNLOADS moves that folder. papers and synthetic need no network."
        ) from error
    return raw


def _download(name: str, path: Path) -> None:
    content = bytearray()
    with httpx.stream("GET", f"{ADDRESSES[name]}/{path.name}", follow_redirects=True, timeout=60) as response:
        if not response.is_success:
            raise ValueError(f"the server answered {response.status_code} for {path.name}")
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > _MOST_BYTES:
                break
    if hashlib.sha256(content).hexdigest() != CHECKSUMS[name][path.name]:
        raise ValueError(f"what came for {path.name} does not match the published checksum")
    path.parent.mkdir(parents=True, exist_ok=True)
    staged = path.with_name(f".{uuid4().hex}")
    try:
        staged.write_bytes(content)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
