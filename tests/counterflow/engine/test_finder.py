"""A title is found however it is typed."""

import pytest

from counterflow.graphs.finder import Finder

TITLES = [
    "Don’t “Stop” Pre‐training:  Zürich’s Łódź Set",
    "Networks of Graphs",
    "Graph Networks",
    "Learning and C++",
    "GANs, ﬁne-tuned in 東京",
]
IDS = ["a", "12", "b/1", "1", "e"]


@pytest.mark.parametrize(
    ("q", "found"),
    [
        ('don\'t "stop"', ["a"]),
        ("pretraining dont", ["a"]),
        ("lodz   ZURICH", ["a"]),
        ("Zu\u0308rich", ["a"]),
        ("graph networks", ["b/1", "12"]),
        ("gan", ["e"]),
        ("finetuned 東京", ["e"]),
        ("++", ["1"]),
        ("1", ["1", "12", "b/1"]),
        ("graph learning", []),
    ],
)
def test_what_a_search_finds_and_in_what_order(q, found):
    assert [IDS[node] for node in Finder(IDS, TITLES).find(q)] == found
