"""The server's settings. Each is also an environment variable: `api_key` is `COUNTERFLOW_API_KEY`."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from counterflow.errors import CounterflowError, InvalidDataError, quote, reason_of
from counterflow.queries import MAX_DEADLINE_MS, DeadlineMs
from counterflow.render.letters import LetterTemplate, template_of

__all__ = ["Settings", "SettingsError"]

_PREFIX = "COUNTERFLOW_"
_ORIGIN = re.compile(r"\*|https?://[^/\s]+")


class SettingsError(CounterflowError):
    code = "invalid_setting"


class Settings(BaseSettings):
    """The server's settings, which docs/operations.md explains."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, env_ignore_empty=True, frozen=True, allow_inf_nan=False, hide_input_in_errors=True
    )

    store: Path = Path("model_store")
    host: str = "127.0.0.1"
    port: int = Field(8000, ge=0, le=65535)
    device: str = "auto"
    default_model: str | None = None
    whole_graph: bool = False
    letter_template: LetterTemplate | None = None

    api_key: SecretStr | None = None
    cors_origins: Annotated[list[str], NoDecode] = []
    max_body_bytes: int = Field(2**20, ge=1)

    deadline_ms: DeadlineMs | None = None
    queue_limit: int = Field(512, ge=1)
    search_queue_limit: int = Field(64, ge=1)
    search_process: bool = True
    threads: int = Field(1, ge=1, le=1024)

    poll_seconds: float = Field(1.0, gt=0)
    max_pinned_versions: int = Field(4, ge=1)
    drain_seconds: int = Field(MAX_DEADLINE_MS // 1000 + 5, ge=0)
    access_log: bool = True

    @classmethod
    def read(cls, **options: Any) -> Self:
        """The environment's settings under a command's options, of which `None` means not given."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            faults = (
                f"{fault['loc'][0]} ({_PREFIX}{str(fault['loc'][0]).upper()}): {reason_of(fault)}."
                for fault in error.errors()
            )
            raise SettingsError(f"Bad setting {' '.join(faults)}") from None

    @property
    def default_deadline_ms(self) -> float:
        """The time limit of a request that gives none. The reference view can take minutes."""
        return self.deadline_ms or (3_600_000 if self.whole_graph else 30_000)

    @field_validator("letter_template", mode="before")
    @classmethod
    def _read_once(cls, given: LetterTemplate | str | Path | None) -> LetterTemplate | None:
        try:
            return None if given is None else template_of(given)
        except InvalidDataError as error:
            raise ValueError(str(error).rstrip(".?")) from error

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        if key is None:
            return None
        # A key read from a file or a Kubernetes secret usually ends with a line break.
        text = key.get_secret_value().strip()
        if not re.fullmatch(r"[ -~]+", text):
            raise ValueError("a key is sent in a header, so it must be printable ASCII")
        return SecretStr(text)

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, given: str | list[str]) -> list[str]:
        listed = given.replace(",", " ").split() if isinstance(given, str) else given
        origins = [origin.lower().removesuffix("/") for origin in listed]
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(
                    f"{quote(origin)} is not an origin. Write https://HOST[:PORT], with commas between"
                )
        return origins
