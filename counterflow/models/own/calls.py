"""How a user's module is called: `Pipeline` runs it, and `find_call` fills `forward`'s parameters by name."""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from inspect import Parameter
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import torch
from torch import Tensor, nn

from counterflow.errors import USER_FAULTS, OwnModelError, summarise

if TYPE_CHECKING:
    from torch_geometric.data import Data

Call = Callable[..., object]
"""Takes the module, the data and any pairs, and returns the output."""
Transform = Callable[["Data"], "Data"]

_WHOLE, _ONE_GRAPH = "data", "zeros"
PAIRS = "edge_label_index"
_LINKS = ("edge_index", "adj_t", "adj")
_NOT_FOR_LINKS = ("batch", "num_", "size", "return_")
"""How PyG's other optional parameters begin."""


@dataclass(frozen=True)
class ByName:
    """A call that takes the module's arguments from the data.

    Attributes:
        positional, keywords: For each, the data's attribute, `_WHOLE`, or `_ONE_GRAPH` for a missing `batch`.
    """

    positional: tuple[str, ...] = ("x", "edge_index")
    keywords: Mapping[str, str] = field(default_factory=dict)

    def __call__(self, module: Any, data: "Data") -> object:
        keywords = {name: _argument(data, key) for name, key in self.keywords.items()}
        return module(*(_argument(data, key) for key in self.positional), **keywords)

    def __str__(self) -> str:
        def text(key: str) -> str:
            return {_WHOLE: "data", _ONE_GRAPH: "torch.zeros(data.num_nodes).long()"}.get(key, f"data.{key}")

        keywords = (f"{name}={text(key)}" for name, key in self.keywords.items())
        return f"module({', '.join([*map(text, self.positional), *keywords])})"


class Pipeline(NamedTuple):
    """The way from a user's data to their module's scores.

    Attributes:
        part: Which part of a returned tuple or dict holds the scores.
        node_type: The scored type, whose part of a heterogeneous output is read.
        home: The device on which `transform` runs.
        target_type: For pairs in heterogeneous data, the type of their second nodes.
    """

    call: Call = ByName()
    transform: Transform | None = None
    part: int | str | None = None
    node_type: str | None = None
    home: torch.device = torch.device("cpu")
    target_type: str | None = None

    def prepared(self, data: "Data", device: torch.device) -> "Data":
        """Transform `data`, which it may alter, and move it to the module's `device`."""
        if self.transform is not None:
            data = _moved(data, torch.device("cpu"), self.home)
            try:
                made = self.transform(data)
            except USER_FAULTS as error:
                raise OwnModelError(
                    f"The transform raised {summarise(error)}. It must take the data as it was given, with "
                    "any edits."
                ) from error
            return _moved(data if made is None else made, self.home, device)
        return _moved(data, torch.device("cpu"), device)

    def with_pairs(self, prepared: "Data", pairs: Tensor) -> "Data":
        """Put the pairs where PyG's models look for them."""
        ends = self.node_type, self.target_type
        for store in (
            prepared.stores[0],
            *(s for s in prepared.edge_stores if s._key and s._key[::2] == ends),
        ):
            store[PAIRS] = pairs
        return prepared

    def output(self, module: Any, prepared: "Data", *pairs: Tensor) -> object:
        try:
            if pairs and isinstance(self.call, ByName):
                return self.call(module, self.with_pairs(prepared, *pairs))
            return self.call(module, prepared, *pairs)
        except USER_FAULTS as error:
            how = (
                f"It was called as {self.call}. If that is not the way, give 'call'. If it is, the model "
                "cannot take this input."
                if isinstance(self.call, ByName)
                else "Check 'call'."
            )
            raise OwnModelError(f"The model raised {summarise(error)}. {how}") from error

    def scores(self, output: Any) -> object:
        """Take the scored nodes' part out of whatever the module returns."""
        output = output if self.part is None else output[self.part]
        return output.get(self.node_type, output) if isinstance(output, Mapping) else output

    def line(self, ending: str = "") -> str:
        """Write the `call` argument that does what this does."""
        text = str(self.call) if isinstance(self.call, ByName) else "YOUR_CALL"
        pairs = isinstance(self.call, ByName) and PAIRS in (
            *self.call.positional,
            *self.call.keywords.values(),
        )
        return (
            f"call=lambda module, data{', pairs' * pairs}: {text.replace(f'data.{PAIRS}', 'pairs')}{ending}"
        )


def find_call(
    module: Any,
    prepared: Callable[[], "Data"],
    link_keys: Sequence[str],
    *,
    fill_all: bool,
    pairs: bool = False,
) -> ByName:
    """Fill the module's parameters from the data, by their names.

    Args:
        prepared: Makes a fresh copy of the transformed data.
        link_keys: The data's tensors with a row for each link.
        fill_all: The user has said that the module reads all that the data holds.
        pairs: The module scores the pairs that the data holds.
    """
    data, parameters = prepared(), _parameters(module)
    if pairs and not {PAIRS, _WHOLE} & {each.name for each in parameters}:
        raise OwnModelError(
            f"The model's forward takes no {PAIRS}. Say how it scores the pairs, a tensor of shape (2, P), "
            "as in call=lambda module, data, pairs: module.decode(module.encode(data.x, data.edge_index), "
            "pairs)"
        )
    call = _required_call([each for each in parameters if _is_required(each)], data, pairs)
    optional = [each for each in parameters if not _is_required(each)]
    if pairs and any(each.name == PAIRS for each in optional):
        call = replace(call, keywords={**call.keywords, PAIRS: PAIRS})
        optional = [each for each in optional if each.name != PAIRS]
    named = {each.name: key for each in optional if (key := _key(each.name, data, required=False))}
    call, idle = _with_optional(module, call, named, prepared, fill_all=fill_all) if named else (call, {})
    # What the links hold may be meant for a parameter of another name, or for **kwargs.
    for name in dict.fromkeys((*link_keys, "edge_weight", "edge_attr")):
        key = _key(name, data, required=False)
        for each in optional:
            is_open = (
                each.default is None and each.name not in named and not each.name.startswith(_NOT_FOR_LINKS)
            )
            unused = not {key, _WHOLE} & {*call.positional, *call.keywords.values()}
            if key and unused and (is_open or each.kind == Parameter.VAR_KEYWORD):
                guess = {each.name if is_open else name: key}
                call, _ = _with_optional(module, call, guess, prepared, fill_all=fill_all)
    # Weights that are all 1 change nothing now, but may after an edit.
    return replace(call, keywords={**call.keywords, **idle})


def _is_required(parameter: Parameter) -> bool:
    return parameter.default is Parameter.empty and parameter.kind != Parameter.VAR_KEYWORD


def _required_call(required: list[Parameter], data: "Data", pairs: bool) -> ByName:
    """Make the call that has just the required arguments, or ask for `call`."""
    names = [each.name for each in required]
    keys = [_key(name, data, required=True) for name in names]
    if names in (["batch"], ["graph"]):
        keys = [_WHOLE]
    elif len(names) == 2 and names[1] not in ("edge_weight", "edge_attr"):
        # Two parameters of unknown names are the features and the links.
        keys[1] = keys[1] or _key("edge_index", data, required=True)
        if str(keys[1]).startswith(_LINKS):
            keys[0] = keys[0] or _key("x", data, required=True)
    if None in keys:
        shown = ", ".join(f"data.{key}" if key else "…" for key in keys).replace(f"data.{PAIRS}", "pairs")
        raise OwnModelError(
            f"The data has nothing to give the model as {names[keys.index(None)]!r}. It holds "
            f"{', '.join(sorted(data.keys()))}. Say how the model is called: call=lambda module, data"
            f"{', pairs' * pairs}: module({shown})"
        )
    count = sum(each.kind != Parameter.KEYWORD_ONLY for each in required)
    found = list(map(str, keys))
    return ByName(tuple(found[:count]), dict(zip(names[count:], found[count:], strict=True)))


def _with_optional(
    module: Any,
    call: ByName,
    optional: dict[str, str],
    prepared: Callable[[], "Data"],
    *,
    fill_all: bool,
) -> tuple[ByName, dict[str, str]]:
    """Try `optional` arguments. Return the call with those that it needs, and those that change nothing.

    If the module works both with and without them, but gives other outputs, the user is asked.
    """

    def output_with(more: Mapping[str, str]) -> list[Tensor] | None:
        try:
            return list(tensors_in(replace(call, keywords={**call.keywords, **more})(module, prepared())))
        except USER_FAULTS:
            return None

    if (with_them := output_with(optional)) is None:
        optional = {name: key for name, key in optional.items() if output_with({name: key}) is not None}
        if not optional or (with_them := output_with(optional)) is None:
            return call, {}
    longer, without = replace(call, keywords={**call.keywords, **optional}), output_with({})
    if without is not None and all_same(without, with_them):
        return call, optional
    if without is None or fill_all:
        return longer, {}
    if not all_same(without, output_with({}) or []):
        return call, {}  # It draws at random, which is refused later with that cause.
    given = " and ".join(f"data.{key}" for key in optional.values())
    raise OwnModelError(
        f"The model gives other outputs with {given} than without, and only you know how it was trained. "
        f"Write one of these:\n{Pipeline(longer).line()}\n{Pipeline(call).line()}"
    )


def find_part(pipeline: Pipeline, output: object, count: int, widths: set[int]) -> int | str | None:
    """Find which part of an `output` has `count` rows of scores. `widths` are those that `y` allows."""
    if not isinstance(output, tuple | list | Mapping) or (
        isinstance(output, Mapping) and pipeline.node_type in output
    ):
        return None
    keys = list(output) if isinstance(output, Mapping) else range(len(output))
    parts = {key: pipeline._replace(part=key).scores(output) for key in keys}
    fitting = {
        key: part for key, part in parts.items() if isinstance(part, Tensor) and part.shape[:1] == (count,)
    }
    likely = (
        [key for key, part in fitting.items() if part[0].numel() in widths]
        if len(fitting) > 1
        else list(fitting)
    )
    if len(likely) == 1:
        return likely[0]
    lines = "\n".join(pipeline.line(f"[{key!r}]") for key in fitting or keys)
    raise OwnModelError(
        f"The model returned a {type(output).__name__}, and it is not clear which part has the "
        f"scores. Write one of these:\n{lines}"
    )


def tensors_in(value: object) -> Iterator[Tensor]:
    """Yield the tensors in any nest of tuples, lists and dicts."""
    if isinstance(value, Tensor):
        yield (
            value.detach()
            if value.layout == torch.strided
            else value.detach().to_sparse_coo().coalesce().values()
        )
    elif isinstance(value, tuple | list | Mapping):
        for part in value.values() if isinstance(value, Mapping) else value:
            yield from tensors_in(part)


def all_same(ones: list[Tensor], others: list[Tensor]) -> bool:
    """Test whether two lists of tensors differ only by rounding."""
    return len(ones) == len(others) and all(
        a.shape == b.shape and torch.allclose(a.double(), b.double(), 1e-4, 1e-5, equal_nan=True)
        for a, b in zip(ones, others, strict=True)
    )


def _parameters(module: Any) -> list[Parameter]:
    """List `forward`'s parameters but for *args. One that hides them is taken to be (x, edge_index)."""
    if isinstance(module, torch.jit.ScriptModule):
        return [
            Parameter(
                each.name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=None if each.has_default_value() else Parameter.empty,
            )
            for each in cast(Any, module.forward).schema.arguments[1:]
        ]
    parameters = inspect.signature(
        module.forward if isinstance(module, nn.Module) else module
    ).parameters.values()
    named = [each for each in parameters if each.kind != Parameter.VAR_POSITIONAL]
    if any(each.kind != Parameter.VAR_KEYWORD for each in named):
        return named
    # Wrappers such as DataParallel and torch.compile's pass all arguments on to their only child.
    children = list(module.children()) if isinstance(module, nn.Module) else []
    return (
        _parameters(children[0])
        if len(children) == 1
        else [Parameter(n, Parameter.POSITIONAL_ONLY) for n in ByName().positional]
    )


def _key(name: str, data: "Data", *, required: bool) -> str | None:
    """Find what the data has for a parameter, if anything. A `HeteroData` gives each attribute by type."""
    if name == _WHOLE:
        return _WHOLE
    own, typed = name.removesuffix("_dict"), len(data.stores) > 1
    held = set(data.keys())
    for key in (own, *(_LINKS if own in _LINKS and required else ())):
        if key in held and key != "y":
            return f"{key}_dict" if typed and key not in data.stores[0] else key
    return _ONE_GRAPH if name == "batch" and required and not typed else None


def _argument(data: "Data", key: str) -> object:
    if key == _WHOLE:
        return data
    if key == _ONE_GRAPH:
        return torch.zeros(data.num_nodes, dtype=torch.int64, device=next(tensors_in(data.to_dict())).device)
    return data.stores[0][key] if key in data.stores[0] else data.collect(key.removesuffix("_dict"))


def _moved(data: "Data", source: torch.device, target: torch.device) -> "Data":
    return data if source == target else data.to(target)
