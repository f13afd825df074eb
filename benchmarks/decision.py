"""What formulas and conditions cost beside an exhaustive grid, and which words a paper is told to add.

Prints Markdown tables. The table and the judge are those of the tests, with other seeds.
"""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from unittest.mock import patch

import pandas as pd
from rig import print_table
from trained import parser_for

from counterflow import NodeModel, Store
from counterflow.models.parts import BundleParts
from counterflow.profile import Profile
from training.pipeline import Recipe, train
from training.sources import SourceOptions, load_source

sys.path.append(str(Path(__file__).parents[1]))
from tests.applicants import PROFILE, applicants, obeys, on_the_grid, row_of
from tests.judge import Judge

TEXT = ("title", "abstract", "keywords")


def bundle_of(store, name, graph, **recipe):
    if not store.versions(name):
        store.publish(name, train(graph(), Recipe(**recipe), device="cpu"))
    return store.open(name)


def with_guidance(bundle, **changed):
    parts = BundleParts.load(bundle)
    with patch.object(
        BundleParts, "load", return_value=replace(parts, guidance=replace(parts.guidance, **changed))
    ):
        return NodeModel(bundle, "cpu")


def formulas(store):
    counts, profile = {}, Profile.checked(PROFILE)
    steps = {name: own | {"formula": None} for name, own in PROFILE["features"].items()}
    undeclared = Profile.checked(PROFILE | {"features": steps, "rules": None})
    for seed in (1, 2, 3):
        recipe = {"profile": profile, "immutable": ("debts",), "twins": False}
        bundle = bundle_of(store, f"applicants-{seed}", lambda seed=seed: applicants(600, seed), **recipe)
        model, plain, judge = (
            NodeModel(bundle, "cpu"),
            with_guidance(bundle, profile=undeclared),
            Judge.of_bundle(bundle.path),
        )
        model.warm()
        nodes = [node for node in judge.ids[20:] if model.classify(node_id=node).predicted_class == "no"][
            :200
        ]
        for most in (None, 2):
            possible = {node for node in nodes if on_the_grid(judge, node, most)}
            for method in ("ecinn", "sparse", "nearest"):
                tally = counts.setdefault((f"`{method}`", most or "none"), Counter())
                tally.update(asked=len(nodes), grid=len(possible))
                for name, each in (("ours", model), ("plain", plain)):
                    table = each.explain_many(
                        nodes, method=method, constraints={"max_changes": most}, progress=False
                    )
                    for row in table.filter(table["valid"]).to_pylist():
                        values = row_of(judge, row["node_id"]) | {
                            c["feature"]: c["after"] for c in row["changes"]
                        }
                        tally.update(
                            {
                                name: row["node_id"] in possible,
                                f"{name} all": 1,
                                f"{name} broken": not obeys(values),
                            }
                        )
    for key, tally in counts.items():
        share = f"{tally['ours']} ({tally['ours'] / tally['grid']:.1%})"
        yield (
            *key,
            tally["asked"],
            tally["grid"],
            share,
            int(tally["ours broken"]),
            f"{tally['plain broken']} of {tally['plain all']}",
        )


def words(store, folder):
    papers = pd.read_csv(folder / "papers.csv.gz", dtype=str, keep_default_na=False)
    links, known = pd.read_csv(folder / "links.csv", dtype=str), papers[papers.year < "2020"]

    def earlier():
        with TemporaryDirectory() as files:
            known[["id", *TEXT, "decision"]].to_csv(f"{files}/papers.csv", index=False)
            within = links[links.source.isin(known.id) & links.target.isin(known.id)]
            within[["source", "target"]].to_csv(f"{files}/links.csv", index=False)
            return load_source(Path(files), SourceOptions(text=TEXT, label="decision")).graph

    def draft(paper):
        ends = pd.concat([links.target[links.source == paper.id], links.source[links.target == paper.id]])
        return {"text": " ".join(paper[name] for name in TEXT), "links": ends[ends.isin(known.id)].tolist()}

    drafts = [
        draft(paper) for _, paper in papers[papers.year == "2020"].sample(400, random_state=0).iterrows()
    ]
    for seed in range(3):
        bundle = bundle_of(
            store, f"iclr-to-2019-{seed}", earlier, seed=seed, profile=Profile(desired="accept")
        )
        model, free = NodeModel(bundle, "cpu"), with_guidance(bundle, common_words=())
        rejected = [each for each in drafts if model.classify(draft=each).predicted_class == "reject"][:200]
        for least in (0, 0.9):
            yield (
                seed,
                least or "none",
                *added_words(model, rejected, least),
                *added_words(free, rejected, least),
            )


def added_words(model, drafts, least):
    answers = [answer for each in drafts if (answer := model.explain(draft=each, min_survival=least)).valid]
    if not answers:
        return 0, "", ""
    added = Counter(change.feature for answer in answers for change in answer.changes if not change.before)
    ((word, count),) = added.most_common(1)
    edits = fmean(len(answer.changes) for answer in answers)
    return len(answers), f"{edits:.1f}", f'"{word}", {count / len(answers):.0%}'


def main():
    options = parser_for(__doc__).parse_args()
    store = Store(options.store)
    print_table(
        [
            "Method",
            "`max_changes`",
            "Refused",
            "The grid finds",
            "Of those, found",
            "Break one",
            "Undeclared: break one",
        ],
        formulas(store),
    )
    print_table(
        [
            "Seed",
            "`min_survival`",
            "Found",
            "Mean edits",
            "Most added",
            "With common words free: found",
            "Mean edits",
            "Most added",
        ],
        words(store, options.data / "iclr_2018_2020"),
    )


if __name__ == "__main__":
    main()
