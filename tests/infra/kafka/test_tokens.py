"""Tokens for both client libraries. tests/streams/admin/test_secured.py takes a provider's to a real broker."""

import asyncio
import os
import sys
import time
from base64 import urlsafe_b64decode
from types import SimpleNamespace
from urllib.parse import parse_qsl, urlsplit

import pytest

from infra.kafka import tokens
from infra.kafka.cluster import KafkaDown
from infra.kafka.settings import aiokafka_settings, librdkafka_settings
from schemas.config.servers import KafkaConfig
from schemas.errors import UserError
from tests.support.provider import Provider

MSK = KafkaConfig(security_protocol="SASL_SSL", sasl_mechanism="AWS_MSK_IAM", aws_region="eu-west-1")


@pytest.fixture(autouse=True)
def made_up_aws_credentials(monkeypatch, tmp_path):
    """The SDK is to find nothing of this machine's, and to ask no server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "none"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "MADEUP")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made-up-too")
    monkeypatch.setattr(tokens, "_by_login", {})


def test_both_libraries_get_a_token_that_amazon_s_signer_made_for_the_region():
    ours, theirs = librdkafka_settings(MSK), aiokafka_settings(MSK)
    assert ours["sasl.mechanism"] == theirs["sasl_mechanism"] == "OAUTHBEARER"
    token, expires_at, *_ = ours["oauth_cb"](None)
    assert asyncio.run(theirs["sasl_oauth_token_provider"].token()) == token
    signed = dict(parse_qsl(urlsplit(urlsafe_b64decode(token + "==").decode()).query))
    key, _, region, service, _ = signed["X-Amz-Credential"].split("/")
    assert (signed["Action"], key, region, service) == (
        "kafka-cluster:Connect",
        "MADEUP",
        "eu-west-1",
        "kafka-cluster",
    )
    assert expires_at == pytest.approx(time.time() + 900, abs=120)


def test_a_missing_signer_is_named_in_one_line(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(UserError, match=r"^AWS_MSK_IAM needs \w+; run: pip install 'slateloop\[msk\]'$"):
        librdkafka_settings(MSK)


def test_clients_share_a_token_that_is_renewed_halfway_and_serves_to_its_end_in_an_outage(monkeypatch):
    clock = SimpleNamespace(time=lambda: now)
    monkeypatch.setattr(tokens, "time", clock)
    with Provider("id", "secret") as provider:
        login = {"username": "id", "password": "secret", "oauth": provider.table}
        config = KafkaConfig(security_protocol="SASL_SSL", sasl_mechanism="OAUTHBEARER", **login)
        for now, is_away, given, ends_at in (  # noqa: B007
            (0, False, 1, 3600),
            (1799, False, 1, 3600),
            (1800, False, 2, 5400),
            (5000, True, 2, 5400),
        ):
            provider.is_away = is_away
            ask = librdkafka_settings(config)["oauth_cb"]
            assert (ask(None)[1], ask(None)[3], provider.given) == (ends_at, {"logicalCluster": "one"}, given)
        now = 5400
        with pytest.raises(KafkaDown, match="answered 503"):
            librdkafka_settings(config)
        assert now < ask(None)[1] < now + 10
