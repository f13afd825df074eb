"""A bundle's contents, read as a published bundle is."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from torch import Tensor

from counterflow.store.bundle import FORMAT_VERSION, Contents, Manifest
from counterflow.store.refs import Ref

UNPUBLISHED = Ref("unpublished", 0)


def manifest_of(contents: Contents, files: Iterable[str] = ()) -> Manifest:
    """Without checksums, since nothing is written."""
    said = {name: value for name, value in vars(contents).items() if name not in ("tensors", "documents")}
    return Manifest(
        **said,
        format_version=FORMAT_VERSION,
        created=datetime.now(UTC),
        libraries={},
        files=dict.fromkeys(files, ""),
    )


class Unpublished:
    ref = UNPUBLISHED

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.manifest = manifest_of(contents, (f"{name}.safetensors" for name in contents.tensors))

    def tensors(self, name: str) -> dict[str, Tensor]:
        return {
            key: tensor.detach().cpu().contiguous() for key, tensor in self._contents.tensors[name].items()
        }

    def document(self, name: str) -> Any:
        return json.loads(json.dumps(self._contents.documents[name]))
