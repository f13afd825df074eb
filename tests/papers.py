"""A small model of synthetic papers, whose ids, titles and texts are easy to find in a reply or a file."""

from dataclasses import replace

from counterflow.features import Feature
from counterflow.profile import Profile
from tests.graphs import WORDS, publish, random_graph

VOCABULARY = [word.name for word in WORDS]


def papers_graph():
    graph = random_graph((*WORDS, Feature("pages", "count")), classes=2, nodes=60, links=200, sparse=True)
    bags = [[word for word, used in zip(VOCABULARY, row, strict=False) if used] for row in graph.x.toarray()]
    return replace(
        graph,
        ids=[f"paper-{node:02}" for node in range(60)],
        titles=[f"Title-{node:02}" for node in range(60)],
        texts=[f"Secret{node:02} {' '.join(bag)}" for node, bag in enumerate(bags)],
        classes=("accept", "reject"),
        reading={"options": {}, "columns": {"id": "id", "text": "text", "pages": "count"}},
    )


def publish_papers(root):
    publish(root, papers_graph(), "papers", twins=True, profile=Profile(desired="accept"))


def files_with(root, text):
    return [path for path in root.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]
