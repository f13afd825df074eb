"""The checks, in order."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from counterflow.answers import Explanation
from counterflow.fast.cpu.compiler import COMPILER
from counterflow.graphs.graph import Graph
from counterflow.store import Bundle, Contents, Store
from counterflow.support.devices import resolve_device
from service.selftest import answers, graphs
from service.selftest.own_model import check_own_model
from service.selftest.report import Report, hardware, require, versions
from service.selftest.serving import Serving

_LEAST_ACCURACY = 0.8
_NARROW = 12
_SERVED = ("numbers", "words")
_ONE_IN = 8
"""One in this many answers is checked on the whole graph, which is slow."""

Figures = dict[str, float]


@dataclass(frozen=True)
class Trainers:
    """The training functions, passed in because the service never imports training.

    Attributes:
        node: Takes a graph, and the kind of flow.
        dynamic: Publishes a small model under the name that it is given.
    """

    node: Callable[[Graph, str, torch.device], Contents]
    dynamic: Callable[[Store, str, torch.device], object]


def run(device: str, trainers: Trainers, say: Callable[[str], None]) -> Report:
    """Run the checks in order. One that others build on ends the run if it fails."""
    report = Report(device=device, hardware=hardware(torch.device("cpu")), versions=versions())

    def check(name: str, step: Callable[[Figures], str]) -> bool:
        say(name)
        return report.run(name, step)

    with TemporaryDirectory(prefix="counterflow-selftest-") as folder:
        test = _SelfTest(report, Store(Path(folder, "trained")), trainers)
        if check("device", test.try_device) and check("train", test.train):
            check("kernels", test.compile)
            if check("compare", test.compare):
                check("replay", test.replay)
            check("own model", test.own_model)
            check("speed", test.time)
            served = {name: test.contents[name] for name in _SERVED}
            serving = Serving(Store(Path(folder, "served")), served, test.device)
            with serving.running():
                if check("serve", serving.serve) and check("reload", serving.reload):
                    check("memory", serving.memory)
    return report


class _SelfTest:
    def __init__(self, report: Report, store: Store, trainers: Trainers) -> None:
        self.contents: dict[str, Contents] = {}
        self._report = report
        self._store = store
        self._trainers = trainers
        self._bundles: dict[str, Bundle] = {}
        self._valid: dict[str, list[Explanation]] = {}

    def try_device(self, figures: Figures) -> str:
        self.device = resolve_device(self._report.device)
        self._report.device, self._report.hardware = str(self.device), hardware(self.device)
        return f"PyTorch computes on {self.device}."

    def train(self, figures: Figures) -> str:
        COMPILER.start()
        for name, graph, flow in (
            ("numbers", graphs.numbers(), "conditional"),
            ("words", graphs.words(), "conditional"),
            ("table", graphs.table(), "conditional"),
            ("graph-flow", graphs.numbers(_NARROW), "graph"),
        ):
            self.contents[name] = contents = self._trainers.node(graph, flow, self.device)
            self._bundles[name] = self._store.open(self._store.publish(name, contents))
            for classifier in contents.documents["schema"]["classifiers"]:
                figures[f"{name}.{classifier}"] = accuracy = contents.metrics[classifier]["accuracy"]
                require(
                    accuracy >= _LEAST_ACCURACY,
                    f"{name}: the {classifier}'s accuracy is only {accuracy:.2f}.",
                )
        self._trainers.dynamic(self._store, "dynamic", self.device)
        return (
            f"Four node models and a dynamic one, on synthetic graphs. The lowest held-out accuracy is "
            f"{min(figures.values()):.2f}, where guessing gives {1 / graphs.CLASSES:.2f}."
        )

    def compile(self, figures: Figures) -> str:
        COMPILER.start().wait()
        require(COMPILER.entries, "The CPU's kernels could not be compiled. The warning above says why.")
        return "The CPU's kernels are compiled and loaded."

    def compare(self, figures: Figures) -> str:
        self._valid = {name: answers.compare(bundle, self.device) for name, bundle in self._bundles.items()}
        answers.compare_dynamic(self._store.open("dynamic"), self.device)
        return "Every batched method on every classifier gives the answers of plain PyTorch on the CPU."

    def replay(self, figures: Figures) -> str:
        sample = {name: valid[::_ONE_IN] for name, valid in self._valid.items()}
        for name, valid in sample.items():
            answers.replay(self._bundles[name], valid)
        return f"The whole graph confirms a sample of {sum(map(len, sample.values()))} answers."

    def own_model(self, figures: Figures) -> str:
        return f"Plain PyG confirms {check_own_model(self.device)} answers for a module on {self.device}."

    def time(self, figures: Figures) -> str:
        found = []
        for name in _SERVED:
            own = answers.time_model(self._bundles[name], self.device)
            figures |= {f"{name}.{figure}": value for figure, value in own.items()}
            memory = f", in {own['gpu_mb']} MB" if "gpu_mb" in own else ""
            found.append(
                f"{name}, {own['one_ms']} ms for one answer "
                f"and {own['bulk_per_second']:,} a second in bulk{memory}"
            )
        return f"At {graphs.WIDTH:,} features: {'; '.join(found)}."
