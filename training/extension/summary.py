"""What an extension did, and the signs that it is time to train again."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from counterflow.descriptions import LineageStep
from counterflow.errors import quote
from counterflow.models.parts import UNFAMILIAR
from counterflow.render.terminal import as_text
from counterflow.support.tables.names import listed

LISTED = 20


class Notes(BaseModel):
    """What was noticed while an extension's files were read."""

    unknown_words: dict[str, int] = Field(default={}, description=f"The {LISTED} commonest, with counts.")
    unknown_word_share: float | None = Field(default=None, description="Of each text's distinct words.")
    trained_unknown_word_share: float | None = Field(default=None, description="Of the earlier texts.")
    unknown_categories: dict[str, dict[str, int]] = Field(default={}, description="By feature and value.")
    out_of_range: int = Field(default=0, description="Added nodes with a number outside training's range.")
    warnings: list[str] = []


class Extension(Notes, LineageStep):
    """The result of `extend`. Its text is what the command prints."""

    model: str = Field(description="NAME@VERSION of the new bundle.")
    in_use: bool = Field(description="The bare name now means it. It does not while another is promoted.")
    synthetic: bool
    classifier: str = Field(description="Whose predictions are counted.")
    nodes: int
    edges: int
    reclassified_ids: list[str] = Field(description=f"The first {LISTED}.")
    unfamiliar: int | None = Field(description="Added nodes less plausible than 95% of their class.")
    isolated: int = Field(description="Added nodes without a link.")
    labelled: int = Field(description="Added nodes with a label.")
    correct: int = Field(description="Those of them that are predicted as their label.")

    def __str__(self) -> str:
        examples = (
            f", such as {', '.join(map(quote, self.reclassified_ids[:5]))}" if self.reclassified else ""
        )
        return as_text(
            f"Published {self.model}{', of synthetic data' if self.synthetic else ''}: "
            f"{self.nodes:,} nodes and {self.edges:,} links.",
            "" if self.in_use else f"Another version is promoted. To serve this: models promote {self.model}",
            LineageStep.__str__(self),
            f"Old nodes that changed class: {self.reclassified:,}{examples}.",
            *self._unknown(),
            *(self._added() if self.added_nodes else ()),
        )

    def _unknown(self) -> list[str]:
        lines = [
            f"Unknown categories of {quote(feature)}: {_tally(values)}."
            for feature, values in self.unknown_categories.items()
        ]
        if self.unknown_word_share is not None and self.trained_unknown_word_share is not None:
            lines.append(
                f"The model lacks {self.unknown_word_share:.0%} of the new texts' words, and "
                f"{self.trained_unknown_word_share:.0%} of the earlier texts'."
            )
        return lines + ([f"Unknown words: {_tally(self.unknown_words)}."] if self.unknown_words else [])

    def _added(self) -> list[str]:
        lines = [
            f"Added nodes with a value outside training's: {self.out_of_range:,}. "
            f"Without a link: {self.isolated:,}."
        ]
        if self.unfamiliar is not None:
            lines.append(
                f"Unfamiliar: {self.unfamiliar:,} of {self.added_nodes:,} "
                f"({self.unfamiliar / self.added_nodes:.0%}), against {UNFAMILIAR:.0%} at training. "
                "If that is far higher, train again."
            )
        if self.labelled:
            lines.append(
                f"The model gives the label of {self.correct:,} of the {self.labelled:,} that have one "
                f"({self.correct / self.labelled:.0%})."
            )
        return lines


def _tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{quote(name)} ({count:,})" for name, count in counts.items())


def unused(columns: Sequence[str], file: str) -> str:
    return f"The model has no use for {listed(columns)} in {file}."
