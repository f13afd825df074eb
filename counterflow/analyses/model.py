"""The methods of `NodeModel` that work over many nodes. Each imports its libraries when it is called."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

from counterflow.analyses.subject import Stages, Subject, read_request, stages
from counterflow.audits import MAX_AUDITED, Audit, Recheck

Request = Mapping[str, Any] | str | None

_KEPT_AUDITS = 32


class OverManyNodes(ABC):
    """In each method, `request` holds the options of `explain_many` but for the target, or their JSON.

    `progress` is whether to show bars, or a function that is told a stage, its steps done, and their total.
    """

    @abstractmethod
    def _subject(self) -> Subject: ...

    def report(
        self,
        out: str | Path,
        to_class: str | int,
        *,
        predicted: str | int | None = None,
        label: str | int | None = None,
        request: Request = None,
        progress: bool | Stages = True,
    ) -> dict[str, int]:
        """Write an answer for each node that is `predicted` and labelled so, and count their statuses.

        Args:
            out: A `.csv`, `.parquet`, `.jsonl` or `.html` file. It is replaced only by a whole report.
        """
        from counterflow.analyses.report import Report

        report = Report(self._subject(), to_class, predicted, label, read_request(request))
        with stages(progress) as told:
            report.write(Path(out), told)
        return dict(report.statuses.most_common())

    def recheck(self, file: str | Path, *, progress: bool | Stages = True) -> Recheck:
        """Which of the answers in a JSON Lines file hold on this model."""
        from counterflow.analyses.recheck import recheck

        with stages(progress) as told:
            return recheck(self._subject(), Path(file), told)

    def audit(
        self,
        by: str,
        to_class: str | int,
        *,
        request: Request = None,
        max_nodes: int = MAX_AUDITED,
        out: str | Path | None = None,
        progress: bool | Stages = True,
    ) -> Audit:
        """Compare the groups that the feature `by` makes. The latest audits are kept, and not done again.

        Args:
            max_nodes: A graph with more is audited on a fixed random sample of this many.
            out: An `.html` file for the audit as a page.
        """
        from counterflow.analyses.audit import audit
        from counterflow.render.files import kind_of, replacing

        options = read_request(request)
        key = json.dumps([by, to_class, options, max_nodes], default=repr)
        if out is not None:
            kind_of(Path(out), [".html"])
        with nullcontext() if out is None else replacing(Path(out)) as page:
            if (result := self._audits.get(key)) is None:
                with stages(progress) as told:
                    result = audit(self._subject(), by, to_class, options, max_nodes, told)
                self._audits = dict(list(self._audits.items())[1 - _KEPT_AUDITS :]) | {key: result}
            if page is not None:
                from counterflow.analyses.audit_page import write_audit

                write_audit(page, result, self._subject().parts.guidance.profile)
        return result.model_copy(deep=True)

    @cached_property
    def _audits(self) -> dict[str, Audit]:
        return {}
