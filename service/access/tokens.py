"""Verifying authors' tokens, which are JWTs."""

import asyncio
import logging
from concurrent.futures import ThreadPoolExecutor

import jwt
from pydantic import BaseModel, Field, ValidationError

from counterflow.errors import field_and_reason
from counterflow.queries import MAX_LINKS, Id
from counterflow.store.refs import NAME
from service.identity import Identity
from service.logs import log
from service.problems import UnauthorizedError, UnavailableError
from service.settings import Settings

_BY_SECRET = ["HS256", "HS384", "HS512"]
_BY_KEY_SET = [*(f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)), "EdDSA"]
_FETCH_SECONDS = 5


class _Claims(BaseModel):
    sub: str = Field(max_length=256, pattern=r"^\P{C}+$")
    model: str = Field(pattern=f"^{NAME.pattern}$")
    nodes: list[Id] = Field(max_length=MAX_LINKS)


class Tokens:
    """Checks tokens against a shared secret, or against an identity provider's published keys."""

    def __init__(self, settings: Settings) -> None:
        self._secret = settings.token_secret and settings.token_secret.get_secret_value()
        self._audience = settings.token_audience
        self._key_set = settings.jwks_url and jwt.PyJWKClient(settings.jwks_url, timeout=_FETCH_SECONDS)
        # Its own thread, so that a provider that hangs holds up nothing but tokens.
        self._thread = ThreadPoolExecutor(1, "key set")

    async def identify(self, token: bytes) -> Identity:
        try:
            algorithm = jwt.get_unverified_header(token).get("alg")
            key: str | jwt.PyJWK
            if self._secret and algorithm in _BY_SECRET:
                key = self._secret
            elif self._key_set and algorithm in _BY_KEY_SET:
                key = await self._published_key(self._key_set, token)
            else:
                raise jwt.InvalidAlgorithmError("This server does not take its algorithm")
            # A signer's clock may be ahead, and `iat` only says when the token was made.
            claims = jwt.decode(
                token,
                key,
                [algorithm],
                {"require": ["sub", "exp"], "verify_iat": False},
                audience=self._audience,
            )
            given = _Claims.model_validate(claims)
        except jwt.PyJWTError as error:
            raise UnauthorizedError(f"The token is not valid. {str(error)[:200].rstrip('.')}.") from None
        except ValidationError as error:
            raise UnauthorizedError(f"In the token, {field_and_reason(error.errors()[0])}.") from None
        return Identity(f"token:{given.sub}", "author", given.model, frozenset(given.nodes))

    async def _published_key(self, key_set: jwt.PyJWKClient, token: bytes) -> jwt.PyJWK:
        try:
            async with asyncio.timeout(2 * _FETCH_SECONDS):
                loop = asyncio.get_running_loop()
                return await loop.run_in_executor(self._thread, key_set.get_signing_key_from_jwt, token)
        except (jwt.PyJWKClientConnectionError, jwt.PyJWKSetError, OSError, ValueError) as error:
            log(
                logging.ERROR,
                "The key set at COUNTERFLOW_JWKS_URL cannot be read",
                error=type(error).__name__,
            )
            raise UnavailableError(
                "The keys that tokens are checked against cannot be read. Try again."
            ) from None
