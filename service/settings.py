"""The server's settings. Each is also an environment variable: `api_key` is `COUNTERFLOW_API_KEY`."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from counterflow.errors import CounterflowError, InvalidDataError, quote, reason_of
from counterflow.queries import MAX_DEADLINE_MS, DeadlineMs
from counterflow.render.letters import LetterTemplate, template_of
from service.identity import Keys

__all__ = ["Settings", "SettingsError"]

_PREFIX = "COUNTERFLOW_"
_ORIGIN = re.compile(r"\*|https?://[^/\s;,]+")
_KEY_SET = re.compile(r"https://\S+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/\S*)?")
_SECRET_BYTES = 32


class SettingsError(CounterflowError):
    code = "invalid_setting"


class Settings(BaseSettings):
    """The server's settings, which docs/reference/server.md explains."""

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
    writable: bool = False

    api_key: SecretStr | None = None
    keys: Annotated[Keys | None, NoDecode] = None
    token_secret: SecretStr | None = None
    jwks_url: str | None = None
    token_audience: str | None = None
    allow_anonymous: bool = False
    allowed_hosts: Annotated[list[str], NoDecode] = []
    cors_origins: Annotated[list[str], NoDecode] = []
    frame_ancestors: Annotated[list[str], NoDecode] = []
    answer_log: Path | None = None
    max_body_bytes: int = Field(2**20, ge=1)

    deadline_ms: DeadlineMs | None = None
    queue_limit: int = Field(512, ge=1)
    search_queue_limit: int = Field(64, ge=1)
    change_queue_limit: int = Field(10_000, ge=1)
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

    @property
    def keyed(self) -> bool:
        """Whether callers need a key or a token."""
        return bool(self.api_key or self.keys or self.token_secret or self.jwks_url)

    @field_validator("keys", mode="before")
    @classmethod
    def _read_keys(cls, given: Keys | str | Path | None) -> Keys | None:
        return Keys.read(Path(given)) if isinstance(given, str | Path) else given

    @field_validator("token_secret")
    @classmethod
    def _hard_to_guess(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and len(secret.get_secret_value().strip().encode()) < _SECRET_BYTES:
            raise ValueError(f"anyone who holds a token could guess a secret of under {_SECRET_BYTES} bytes")
        return secret and SecretStr(secret.get_secret_value().strip())

    @field_validator("jwks_url")
    @classmethod
    def _cannot_be_forged(cls, url: str | None) -> str | None:
        if url is not None and not _KEY_SET.fullmatch(url):
            raise ValueError("give an https:// address, or an http:// one on loopback")
        return url

    @field_validator("allowed_hosts", mode="before")
    @classmethod
    def _as_names(cls, given: str | list[str]) -> list[str]:
        for name in (names := _listed(given)):
            if not re.fullmatch(r"[\w.-]+", name):
                raise ValueError(f"{quote(name)} is not a host's name. Leave out any scheme and port")
        return names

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

    @field_validator("cors_origins", "frame_ancestors", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, given: str | list[str]) -> list[str]:
        origins = [origin.removesuffix("/") for origin in _listed(given)]
        for origin in origins:
            if not _ORIGIN.fullmatch(origin):
                raise ValueError(
                    f"{quote(origin)} is not an origin. Write https://HOST[:PORT], with commas between"
                )
        return origins


def _listed(given: str | list[str]) -> list[str]:
    return [each.lower() for each in (given.replace(",", " ").split() if isinstance(given, str) else given)]
