"""Tokens for SASL's OAUTHBEARER, from an OpenID Connect provider or from Amazon's signer for MSK."""

import asyncio
import threading
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NamedTuple
from urllib.parse import quote_plus

import urllib3
from aiokafka.abc import AbstractTokenProvider

from infra.kafka.cluster import KafkaDown
from schemas.config.servers import KafkaConfig
from schemas.errors import UserError, printable
from schemas.extras import needing_extra

_TIMEOUT, _RETRY_AFTER = 5.0, 1.0
# librdkafka asks again when four fifths of what a token had left are over, and must then get a new one.
_USED_FOR = 0.5
_USUAL_LIFE = 300.0  # where the provider does not say


class Token(NamedTuple):
    """A bearer token, and when it ends in epoch seconds."""

    value: str
    expires_at: float


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """Keeps a fresh token for all the clients of one login, of both libraries."""

    def __init__(self, fetch: Callable[[], Token], extensions: dict[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._lock = threading.Lock()
        self._token, self._renew_at = Token("", 0.0), 0.0
        self._failure: UserError | None = None

    def current(self) -> Token:
        """While no new token can be had, the old one serves until it ends."""
        with self._lock:
            if (now := time.time()) >= self._renew_at:
                try:
                    self._token, self._failure = self._fetch(), None
                    self._renew_at = now + _USED_FOR * (self._token.expires_at - now)
                except UserError as error:
                    self._failure, self._renew_at = error, time.time() + _RETRY_AFTER
            if self._failure and time.time() >= self._token.expires_at:
                raise self._failure.with_traceback(None)
            return self._token

    def for_librdkafka(self, _: str | None) -> tuple[str, float, str, dict[str, str]]:
        """With no token, a client cannot even be made. With one that has ended, it is refused and asks again."""
        with suppress(UserError):
            self.current()
        value, expires_at = self._token
        return value, max(expires_at, time.time() + 2 * _RETRY_AFTER), "slateloop", self._extensions

    async def token(self) -> str:
        """For aiokafka, which waits out a connection that fails."""
        try:
            return (await asyncio.to_thread(self.current)).value
        except KafkaDown as error:
            raise ConnectionError(str(error)) from None

    def extensions(self) -> dict[str, str]:
        return self._extensions


_by_login: dict[tuple[object, ...], Tokens] = {}


def tokens_of(config: KafkaConfig) -> Tokens:
    """A process makes many short-lived clients, and they share their token."""
    login = config.username, config.password, config.aws_region, repr(config.oauth)
    fetch = partial(_from_provider if config.oauth else _from_aws, config)
    return _by_login.setdefault(login, Tokens(fetch, config.oauth.extensions if config.oauth else {}))


def _from_provider(config: KafkaConfig) -> Token:
    """OAuth's client credentials grant, RFC 6749, section 4.4."""
    oauth = config.oauth
    assert oauth and config.username and config.password
    where, began = f"the token endpoint {oauth.token_url}", time.time()
    if oauth.ca_file and not oauth.ca_file.is_file():
        raise UserError(f"kafka.oauth: there is no file {oauth.ca_file}")
    login = f"{quote_plus(config.username)}:{quote_plus(config.password.get_secret_value())}"
    form = {"grant_type": "client_credentials", "scope": oauth.scope, "audience": oauth.audience}
    try:
        with urllib3.PoolManager(ca_certs=oauth.ca_file, timeout=_TIMEOUT, retries=False) as pool:
            response = pool.request_encode_body(
                "POST",
                oauth.token_url,
                fields={name: value for name, value in form.items() if value},
                headers={"Authorization": f"Basic {b64encode(login.encode()).decode()}"},
                encode_multipart=False,
            )
    except urllib3.exceptions.HTTPError as error:
        raise KafkaDown(f"cannot reach {where} ({printable(str(error))}); check [kafka.oauth]") from None
    if response.status >= 500 or response.status in (408, 429):
        raise KafkaDown(f"{where} answered {response.status}; try again once it is back")
    try:
        answer = dict(response.json())
        if token := answer.get("access_token"):
            return Token(str(token), began + float(answer.get("expires_in") or _USUAL_LIFE))
        reason = ": ".join(str(answer[key]) for key in ("error", "error_description") if key in answer)
    except (ValueError, TypeError):
        reason = "its answer is not OAuth's"
    raise UserError(
        f"{where} gave no token ({response.status}, {printable(reason[:300])}); check kafka.username, "
        "kafka.password and [kafka.oauth]"
    )


def _from_aws(config: KafkaConfig) -> Token:
    """Signed here, with the credentials that the AWS SDK finds."""
    with needing_extra("msk", "AWS_MSK_IAM"):
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
    try:
        token, expires_ms = MSKAuthTokenProvider.generate_auth_token(config.aws_region)
    # Where the SDK finds no credentials, the signer fails on its None.
    except Exception as error:
        cause = "none were found" if isinstance(error, AttributeError) else printable(str(error))
        raise KafkaDown(
            f"cannot get AWS credentials for MSK ({cause}); set AWS_PROFILE or AWS_ACCESS_KEY_ID, or attach a role"
        ) from None
    return Token(token, expires_ms / 1000)
