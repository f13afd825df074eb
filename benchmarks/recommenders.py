"""Pairs: taking items out of a user's top five, and bringing them in. Prints a Markdown table.

Every valid answer's printed edits are made in plain PyG, and all items are ranked again. The baselines use
plain PyG too, and pass each candidate through the whole graph. The data, in the folder `tasks`:
- Amazon Fashion: McAuley Lab's "Amazon Reviews 2023", with the LightGCN of "From Top-1 to Top-K: A
  Reproducibility Study and Benchmarking of Counterfactual Explanations for Recommender Systems".
- MovieLens: Harper and Konstan, "The MovieLens Datasets: History and Context". The model is trained here.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from statistics import fmean, median
from time import perf_counter

import numpy as np
import pandas as pd
import torch
from rig import print_table
from safetensors.torch import load_file, load_model, save_model
from torch import nn
from torch_geometric.data import Data, HeteroData
from torch_geometric.explain import Explainer, GNNExplainer
from torch_geometric.nn import GraphSAGE, LightGCN, to_hetero
from torch_geometric.utils import to_undirected
from trained import parser_for

from counterflow import LinkModel

RATES, RATED = ("user", "rates", "movie"), ("movie", "rev_rates", "user")
TOP, USERS, ITEMS = 5, 1_270, 1_369
GREEDY_ADDITIONS, MOST_LIKED = 24, 30


@dataclass(frozen=True, eq=False)
class Recommender:
    """What a user has. `build` makes their data from links of users and items, which `call` scores."""

    module: nn.Module
    links: torch.Tensor
    items: torch.Tensor
    build: Callable
    call: Callable
    explain_by_mask: Callable
    most_edits: int

    def own(self, user):
        return self.links[1, self.links[0] == user].tolist()

    @cache  # noqa: B019
    def ranks(self, user, toggled=frozenset()):
        """The scores of the items that the user has no stored link to, the best first, with links toggled."""
        gone = (self.links[0] == user) & torch.isin(self.links[1], torch.tensor([*toggled, -1]))
        new = torch.tensor([[user, item] for item in toggled.difference(self.own(user))]).long().view(-1, 2).T
        data = self.build(torch.cat([self.links[:, ~gone], new], 1))
        items = self.items[~torch.isin(self.items, torch.tensor(self.own(user)))]
        scores = self.call(self.module, data, torch.stack([torch.full_like(items, user), items]))
        return pd.Series(scores.numpy(), items.numpy()).sort_values(ascending=False)

    def lead(self, user, item, toggled):
        """How far the item's score is above the fifth best of the others."""
        scores = self.ranks(user, frozenset(toggled))
        return scores[item] - scores.drop(item).iloc[TOP - 1]


def amazon(folder):
    table = pd.read_csv(folder / "interactions.csv.gz").query("split == 'train'")
    module = LightGCN(USERS + ITEMS, 64, 3)
    module.load_state_dict(load_file(folder / "lightgcn.safetensors"), strict=False)
    links = torch.tensor(np.stack([table.user, USERS + table.item]))

    def build(links):
        return Data(edge_index=to_undirected(links), num_nodes=USERS + ITEMS)

    def by_mask(user, item):
        wrapper, x = _WithFeatures(module), torch.zeros(USERS + ITEMS, 1)
        _explainer(wrapper)(x, build(links).edge_index, pairs=torch.tensor([[user], [item]]))

    def call(module, data, pairs):
        return module(data.edge_index, pairs)

    return Recommender(
        module.eval().requires_grad_(False), links, torch.arange(ITEMS) + USERS, build, call, by_mask, 3
    )


class _WithFeatures(nn.Module):
    """GNNExplainer passes features, which LightGCN does not take."""

    def __init__(self, module):
        super().__init__()
        self.module = module

    def forward(self, _, edge_index, pairs):
        return self.module(edge_index, pairs)


def _explainer(module):
    """With GNNExplainer's default settings, and only the mask of edges."""
    config = {"mode": "binary_classification", "task_level": "edge", "return_type": "raw"}
    return Explainer(module, GNNExplainer(), "model", config, None, "object")


class Films(nn.Module):
    """A user is known only by their ratings, and a film by its genres and an embedding."""

    def __init__(self, films, genres):
        super().__init__()
        self.table, self.genres = nn.Embedding(films, 32), nn.Linear(genres, 32)
        self.gnn = to_hetero(GraphSAGE(32, 32, 2), (["user", "movie"], [RATES, RATED]))
        nn.init.normal_(self.table.weight, std=0.1)

    def forward(self, x_dict, edge_index_dict, edge_label_index):
        films = self.table(x_dict["movie"][:, 0].long()) + self.genres(x_dict["movie"][:, 1:])
        h = self.gnn({"user": x_dict["user"].expand(-1, 32), "movie": films}, edge_index_dict)
        return (h["user"][edge_label_index[0]] * h["movie"][edge_label_index[1]]).sum(1)


def movielens(folder, path):
    """The recommender of ratings of four stars or more, and the films' titles."""
    films, ratings = pd.read_csv(folder / "movies.csv.gz"), pd.read_csv(folder / "ratings.csv.gz")
    liked = ratings.query("split == 'train' and rating >= 4")
    links = torch.tensor(np.stack([liked.user - 1, pd.Index(films.id).get_indexer(liked.movie)]))
    x = torch.tensor(np.column_stack([films.index, films.genres.str.get_dummies("|")]), dtype=torch.float32)

    def build(links):
        stores = {"user": {"x": torch.ones(610, 1)}, "movie": {"x": x}}
        return HeteroData(stores | {RATES: {"edge_index": links}, RATED: {"edge_index": links.flip(0)}})

    def call(module, data, pairs):
        return module(data.x_dict, data.edge_index_dict, pairs)

    torch.manual_seed(0)
    module = Films(len(films), x.shape[1] - 1)
    if not path.exists():
        optimiser = torch.optim.Adam(module.parameters(), 0.01, weight_decay=1e-6)
        for _ in range(300):
            hidden = torch.rand(links.shape[1]) < 0.3
            wanted = links[:, hidden]
            pairs = torch.cat(
                [wanted, torch.stack([wanted[0], torch.randint(len(films), wanted[1].shape)])], 1
            )
            truth = (torch.arange(pairs.shape[1]) < wanted.shape[1]).float()
            optimiser.zero_grad()
            nn.functional.binary_cross_entropy_with_logits(
                call(module, build(links[:, ~hidden]), pairs), truth
            ).backward()
            optimiser.step()
        save_model(module, path)
    load_model(module, path)

    def by_mask(user, item):
        data = build(links)
        _explainer(module)(data.x_dict, data.edge_index_dict, edge_label_index=torch.tensor([[user], [item]]))

    return Recommender(
        module.eval().requires_grad_(False), links, torch.arange(len(films)), build, call, by_mask, 5
    ), films.title


def exhaustive(made, user, item):
    sets = (chosen for size in range(1, made.most_edits + 1) for chosen in combinations(made.own(user), size))
    return next((len(chosen) for chosen in sets if made.lead(user, item, chosen) < 0), None)


def greedy(made, user, item, rising=False):
    """Take the best edit at each step: a removal or, to rise, also a link to what the item's fans like."""
    fans = torch.isin(made.links[0], made.links[0, made.links[1] == item])
    shared = (
        made.links[1, fans].bincount(minlength=len(made.items))
        / (1 + made.links[1].bincount(minlength=len(made.items))).sqrt()
    )
    alike = shared.topk(GREEDY_ADDITIONS).indices.tolist()
    free, chosen, sign = {*made.own(user), *alike * rising} - {item}, set(), 1 if rising else -1
    while len(chosen) < made.most_edits and free - chosen:
        chosen.add(
            max(sorted(free - chosen), key=lambda other: sign * made.lead(user, item, {*chosen, other}))
        )
        if sign * made.lead(user, item, chosen) > 0:
            return len(chosen)
    return None


def row(title, made, model, pairs, baseline, goal, example=False):
    rising, seconds, sizes, false, minimal = "max_rank" in goal, [], [], 0, 0
    constraints = {"max_changes": made.most_edits, "links": {"add": rising}}
    for user, item in pairs:
        started = perf_counter()
        answer = model.explain(pair=(user, item), constraints=constraints, **goal)
        seconds.append(perf_counter() - started)
        if answer.valid:
            toggled = {int(edit.target.rpartition("/")[2]) for edit in answer.link_changes}
            false += (made.lead(user, item, toggled) > 0) != rising
            minimal += answer.summary.minimal
        sizes.append((len(answer.link_changes) if answer.valid else None, baseline[1](made, user, item)))
        if example and answer.valid and len(answer.link_changes) == 2:
            print(answer, file=sys.stderr)
            example = False
    theirs = []
    for pair in pairs[:: len(pairs) // 5][:5]:
        started = perf_counter()
        made.explain_by_mask(*pair)
        theirs.append(perf_counter() - started)
    ours, plain = ([size for size in each if size] for each in zip(*sizes, strict=True))
    return [
        title,
        f"{len(ours):,} of {len(pairs):,}, {fmean(ours):.2f}",
        f"{baseline[0]}: {len(plain):,}, {fmean(plain):.2f}",
        f"{minimal:,}",
        false,
        f"{1000 * median(seconds):,.0f} / {1000 * median(theirs):,.0f}",
    ]


def rows(options):
    if "amazon" in options.graphs:
        made = amazon(folder := options.data / "tasks/amazon_fashion")
        model = LinkModel.from_pyg(made.module, made.build(made.links), call=made.call, targets=made.items)
        users = pd.read_csv(folder / "explained_users.csv.gz").user.tolist()[: options.most]
        pairs = [(user, item) for user in users for item in made.ranks(user).index[:TOP].tolist()]
        yield row(
            "Amazon Fashion, out", made, model, pairs, ("Exhaustive", exhaustive), {"min_rank": TOP + 1}
        )
    if "movielens" in options.graphs:
        options.store.mkdir(parents=True, exist_ok=True)
        made, titles = movielens(options.data / "tasks/movielens_small", options.store / "films.safetensors")
        model = LinkModel.from_pyg(made.module, made.build(made.links), titles={"movie": titles})
        rng = np.random.default_rng(options.seed)
        users = rng.permutation(np.flatnonzero(np.isin(made.links[0].bincount(), range(1, MOST_LIKED + 1))))
        users = users[: options.most or 40].tolist()
        for title, ranks, goal, baseline in (
            ("out", (1, TOP + 1), {"min_rank": TOP + 1}, greedy),
            ("in, from ranks 6 to 20", (TOP + 1, 21), {"max_rank": TOP}, partial(greedy, rising=True)),
        ):
            pairs = [(user, int(made.ranks(user).index[rng.integers(*ranks) - 1])) for user in users]
            yield row(f"MovieLens, {title}", made, model, pairs, ("Greedy", baseline), goal, example=True)


def main():
    parser = parser_for(__doc__, ("amazon", "movielens"))
    parser.add_argument("--most", type=int, help="the most users of each set")
    parser.add_argument("--seed", type=int, default=0, help="draws MovieLens's users; another is for tuning")
    options = parser.parse_args()
    torch.set_num_threads(1)
    print_table(
        ["Top five", "Found, mean links", "Baseline", "`minimal`", "False", "Median ms / GNNExplainer"],
        rows(options),
    )


if __name__ == "__main__":
    main()
