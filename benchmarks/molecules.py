"""Whole graphs: two published models of molecules, on their test sets. Prints a Markdown table.

Every valid answer's printed edits are made in plain PyG, and put to the module. The baseline tries every
single edit of its kind. The data, in the folder `tasks`:
- MUTAG: Debnath et al. (1991), with the model of Ma, Takigawa and Yamamoto, "C2Explainer".
- Mutagenicity: Kazius, McGuire and Bursi (2005), with the model of Kosan, Huang, Medya, Ranu and Singh,
  "Global Counterfactual Explainer for Graph Neural Networks".
"""

from functools import partial
from itertools import combinations
from statistics import fmean, median
from time import perf_counter

import networkx as nx
import pandas as pd
import torch
from rdkit import Chem, RDLogger
from rig import print_table
from safetensors.torch import load_file
from torch import nn
from torch_geometric.data import Batch, Data
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GCNConv, global_max_pool
from torch_geometric.utils import to_networkx, to_undirected
from trained import parser_for

from counterflow import GraphModel

BONDS = ["single", "double", "triple", "aromatic"]
FAMILIES = [{"H", "F", "Cl", "Br"}, {"O", "S"}, {"N", "P"}]
CHARGES = {("N", 4): 1, ("O", 1): -1, ("O", 3): 1, ("N", 2): -1}
"""The data has no charges. These elements have one where their bonds add up to that order."""


class MutagModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv1, self.conv2, self.conv3 = (GCNConv(width, 20, normalize=False) for width in (7, 20, 20))
        self.lin = nn.Linear(20, 2)

    def forward(self, x, edge_index, batch):
        x = self.conv2(self.conv1(x, edge_index).relu(), edge_index).relu()
        return self.lin(global_max_pool(self.conv3(x, edge_index), batch))


class MutagenicityModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.convs = nn.ModuleList(GCNConv(width, 20) for width in (10, 20, 20))
        self.bns, self.fc = nn.ModuleList(nn.BatchNorm1d(20) for _ in range(3)), nn.Linear(20, 2)

    def forward(self, x, edge_index, batch):
        for conv, norm in zip(self.convs, self.bns, strict=True):
            x = norm(conv(x, edge_index)).relu()
        return self.fc(global_max_pool(x, batch)).log_softmax(1)


def load(folder, module):
    """The module with its weights, the molecules, the elements' names, and each molecule's split."""
    listed, atoms, bonds = (pd.read_csv(folder / f"{name}.csv.gz") for name in ("graphs", "atoms", "bonds"))
    elements, graphs = atoms.groupby("type").element.first().tolist(), []
    for label, (_, own), (_, links) in zip(
        listed.label, atoms.groupby("graph"), bonds.groupby("graph"), strict=True
    ):
        kinds = torch.eye(len(BONDS))[list(map(BONDS.index, links.bond))]
        edge_index, edge_attr = to_undirected(torch.tensor(links[["source", "target"]].values.T), kinds)
        graphs.append(
            Data(torch.eye(len(elements))[own.type.tolist()], edge_index, edge_attr, torch.tensor([label]))
        )
    module.load_state_dict(load_file(folder / "gcn.safetensors"))
    return module.eval().requires_grad_(False), graphs, elements, listed.split


def classes(module, graphs):
    batch = Batch.from_data_list(graphs)
    return module(batch.x, batch.edge_index, batch.batch).argmax(1).tolist()


def is_real(graph, elements):
    """Whether RDKit accepts it with no atom short of bonds, and its charges cancel."""
    names, molecule = [elements[kind] for kind in graph.x.argmax(1).tolist()], Chem.RWMol()
    orders = graph.edge_attr.argmax(1) + 1
    totals = torch.zeros(len(names), dtype=torch.int64).index_add(0, graph.edge_index[0], orders).tolist()
    for name, total in zip(names, totals, strict=True):
        atom = Chem.Atom(name)
        atom.SetNoImplicit(True)
        atom.SetFormalCharge(CHARGES.get((name, total), 0))
        molecule.AddAtom(atom)
    for (a, b), order in zip(graph.edge_index.T.tolist(), orders.tolist(), strict=True):
        if a < b:
            molecule.AddBond(a, b, Chem.BondType.values[order])
    if Chem.SanitizeMol(molecule, catchErrors=True) != Chem.SANITIZE_NONE:
        return False
    return Chem.GetFormalCharge(molecule) == 0 and not any(
        a.GetNumRadicalElectrons() for a in molecule.GetAtoms()
    )


def with_bond(graph, a, b, kind=(1.0, 0.0, 0.0, 0.0)):
    """Remove the bond if the molecule has it, and else add it."""
    ends, graph = torch.tensor([[a, b], [b, a]]), graph.clone()
    if (same := torch.isin(graph.edge_index, ends).all(0)).any():
        return graph.update({"edge_index": graph.edge_index[:, ~same], "edge_attr": graph.edge_attr[~same]})
    graph.edge_attr = torch.cat([graph.edge_attr, torch.tensor([kind] * 2)])
    return graph.update({"edge_index": torch.cat([graph.edge_index, ends], 1)})


def with_atom(graph, atom, kind):
    graph = graph.clone()
    graph.x[atom] = torch.eye(graph.x.shape[1])[kind]
    return graph


def as_printed(graph, answer, elements):
    for change in answer.changes:
        graph = with_atom(graph, int(change.node_id), elements.index(change.after))
    for edit in answer.link_changes:
        graph = with_bond(
            graph,
            int(edit.source),
            int(edit.target),
            [(edit.attributes or {}).get(name, 0.0) for name in BONDS],
        )
    return graph


def any_bond(graph, _):
    return [with_bond(graph, *ends) for ends in combinations(range(graph.num_nodes), 2)]


def deletions(graph, _):
    return [with_bond(graph, a, b) for a, b in graph.edge_index.T.tolist() if a < b]


def family_swaps(graph, elements):
    names = [elements[kind] for kind in graph.x.argmax(1).tolist()]
    swaps = (
        (atom, other)
        for atom, name in enumerate(names)
        for family in FAMILIES
        if name in family
        for other in family - {name}
    )
    return [with_atom(graph, atom, elements.index(other)) for atom, other in swaps]


def pieces(graph):
    return nx.number_connected_components(to_networkx(graph, to_undirected=True))


def gnn_explainer_seconds(module, graph):
    """With its default settings, and only the mask of edges."""
    config = {"mode": "multiclass_classification", "task_level": "graph", "return_type": "raw"}
    started = perf_counter()
    Explainer(module, GNNExplainer(), "model", config, None, "object")(
        graph.x, graph.edge_index, batch=torch.zeros(graph.num_nodes, dtype=torch.int64)
    )
    return perf_counter() - started


def row(title, task, places, baseline, possible=None, **query):
    module, graphs, elements, _ = task
    model = GraphModel.from_pyg(
        module, graphs, possible=possible, feature_names=elements, attribute_names=BONDS
    )
    seconds, theirs, found, single = [], [], [], 0
    for place in places:
        graph, started = graphs[place], perf_counter()
        answer = model.explain(graph_id=place, **query)
        seconds.append(perf_counter() - started)
        theirs.append(gnn_explainer_seconds(module, graph))
        found += [(answer, graph, as_printed(graph, answer, elements))] * answer.valid
        variants, (own,) = baseline[1](graph, elements), classes(module, [graph])
        flipped = (
            each
            for each, now in zip(variants, classes(module, variants) if variants else (), strict=True)
            if now != own
        )
        single += any(map(possible or bool, flipped))
    return [
        title,
        f"{len(found)} of {len(places)}",
        f"{fmean(len(a.changes) + len(a.link_changes) for a, _, _ in found):.2f}",
        sum(a.summary.minimal for a, _, _ in found),
        sum(classes(module, [edited]) != [int(a.target_class)] for a, _, edited in found),
        sum(pieces(edited) > pieces(graph) for _, graph, edited in found),
        sum(is_real(edited, elements) for _, _, edited in found) if "H" in elements else "",
        f"{baseline[0]}: {single}",
        f"{1000 * median(seconds):.0f} / {1000 * median(theirs):.0f}",
    ]


def rows(options):
    mutag = load(options.data / "tasks/mutag", MutagModel())
    chosen = mutag[3].index[mutag[3] == options.split].tolist()[: options.most]
    yield row(
        "MUTAG, `links`, `keep_shape` off",
        mutag,
        chosen,
        ("Any bond", any_bond),
        method="links",
        keep_shape=False,
    )
    task = module, graphs, elements, split = load(options.data / "tasks/mutagenicity", MutagenicityModel())
    chosen = [n for n, now in enumerate(classes(module, graphs)) if now == 0 and split[n] == options.split][
        : options.most
    ]
    yield row("Mutagenicity", task, chosen, ("Deleting a bond", deletions))
    real = partial(is_real, elements=elements)
    yield row(
        "The same, with RDKit as `possible`", task, chosen, ("An atom of the same family", family_swaps), real
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--split", default="test", help="'train' is for tuning")
    parser.add_argument("--most", type=int, help="the most molecules of each set")
    options = parser.parse_args()
    torch.set_num_threads(1)
    RDLogger.DisableLog("rdApp.*")
    heading = [
        "Molecules",
        "Found",
        "Mean edits",
        "`minimal`",
        "False",
        "Split",
        "Real",
        "Found by one edit",
        "Median ms / GNNExplainer",
    ]
    print_table(heading, rows(options))


if __name__ == "__main__":
    main()
