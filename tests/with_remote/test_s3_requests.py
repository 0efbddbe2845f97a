"""Our signatures for S3 against botocore's."""

import datetime
import random

import botocore.auth
import botocore.config
import botocore.session
import pytest

from bob.bio.generator._storage.s3 import Signer


def presigner(monkeypatch, endpoint, token=None, **config):
    """Signing sends no request."""
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda *_: datetime.datetime(2025, 3, 4, 5, 6, 7))
    config = botocore.config.Config(**{"signature_version": "s3v4"} | config)
    client = botocore.session.Session().create_client(
        "s3", "eu-west-1", None, True, None, endpoint, "made", "up/+", token, config
    )
    return lambda method, key: client.generate_presigned_url(f"{method.lower()}_object", {"Bucket": "data", "Key": key})


@pytest.mark.parametrize(
    ("endpoint", "options"),
    [
        ("http://127.0.0.1:9", {}),
        ("https://127.0.0.1:443/below/", {"token": "a/b+c=="}),
        ("http://[::1]:9", {}),
        ("https://localhost", {"s3": {"addressing_style": "virtual"}}),
        ("http://127.0.0.1:9", {"signature_version": botocore.UNSIGNED}),
    ],
)
def test_any_key_gets_the_url_that_botocore_gives_it(monkeypatch, endpoint, options):
    presign, rng = presigner(monkeypatch, endpoint, **options), random.Random(0)
    signer = Signer(presign("GET", Signer.EXAMPLE_KEY), "up/+")
    assert signer.agrees_with_client
    for method in ["GET", "HEAD"] * 50:
        key = "".join(rng.choices("aZ0/./ ~+%?#&=*'\\\r\né顔😀", k=rng.randint(1, 12)))
        assert signer.origin + signer.target(method, key) == presign(method, key)


@pytest.mark.parametrize(("secret", "version"), [("renewed meanwhile", "s3v4"), ("up/+", "s3")])
def test_a_signer_knows_when_it_would_sign_otherwise(monkeypatch, secret, version):
    presign = presigner(monkeypatch, "http://127.0.0.1:9", signature_version=version)
    assert not Signer(presign("GET", Signer.EXAMPLE_KEY), secret).agrees_with_client
