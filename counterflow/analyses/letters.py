"""Letters for an engine's answers."""

from counterflow.answers import Explanation
from counterflow.engine.engine import Engine
from counterflow.graphs.edit import NO_LINKS
from counterflow.graphs.link_changes import link_edits
from counterflow.queries import ClassifyQuery, CounterfactualQuery
from counterflow.render.letters import Letters


def letters_of(engine: Engine) -> Letters:
    graph, task = engine.parts.graph, engine.parts.task
    threshold = None if task.threshold is None else (graph.classes[task.gated], task.threshold)
    return Letters(engine.name, graph, engine.parts.guidance.profile, threshold)


def letter(engine: Engine, query: CounterfactualQuery, answer: Explanation) -> str:
    """Write the letter for an answer to `query`."""
    given = NO_LINKS
    if query.link_changes:
        before = ClassifyQuery(**query.model_dump(include={"node_id", "draft", "features", "label"}))
        given = link_edits(
            "link_changes", query.link_changes, engine.parser.parse(before).subject, engine.parts.graph
        )
    classifier = engine.parts.classifiers[answer.classifier].label
    return "".join(letters_of(engine).page(query, classifier, [(answer, answer.target_class)], given))
