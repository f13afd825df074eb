"""Reading a model that has been trained but not published."""

import json
from typing import Any

from torch import Tensor

from counterflow.store.bundle import Contents
from counterflow.store.refs import Ref


class Unpublished:
    """Contents that are only in memory, behind the same reading methods as a `Bundle`."""

    ref = Ref("unpublished", 0)
    removed = frozenset[str]()

    def __init__(self, contents: Contents) -> None:
        self._contents = contents
        self.manifest = contents.manifest({f"{name}.safetensors": "" for name in contents.tensors}, {})

    def tensors(self, name: str) -> dict[str, Tensor]:
        return {
            key: tensor.detach().cpu().contiguous() for key, tensor in self._contents.tensors[name].items()
        }

    def document(self, name: str) -> Any:
        return json.loads(json.dumps(self._contents.documents[name]))
