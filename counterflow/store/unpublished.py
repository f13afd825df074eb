"""Reading a model that has been trained but not published."""

import json
from collections.abc import Iterable
from typing import Any

from torch import Tensor

from counterflow.store.bundle import Contents, Manifest
from counterflow.store.refs import Ref

UNPUBLISHED = Ref("unpublished", 0)


def manifest_of(contents: Contents, files: Iterable[str] = ()) -> Manifest:
    """Make a manifest without checksums, since nothing is written."""
    return contents.manifest(dict.fromkeys(files, ""), libraries={})


class Unpublished:
    """Contents that are only in memory, behind the same reading methods as a `Bundle`."""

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
