"""The other files of a capture lie on the same server, behind the same token."""

import pickle

import pytest
from archives import contents_of
from captures import all_three, exact, generator, make_captures, rows_of

from bob.bio.generator import BioGenerator, LoadError, ManifestDatabase

pytest.importorskip("aiohttp")


def test_all_streams_are_asked_for_with_the_roots_token(web, tmp_path):
    local = make_captures(tmp_path, [400])
    web.files = {f"set/{name}": content for name, content in contents_of(tmp_path).items()}
    remote = ManifestDatabase.from_rows(rows_of(1), f"{web.url}/set?token=secret")
    as_in_a_worker = pickle.loads(pickle.dumps(list(remote.objects())))
    assert exact(BioGenerator(None, as_in_a_worker, all_three(), None, True)()) == exact(
        generator(local, all_three())()
    )
    assert {request.query for request in web.requests} == {"token=secret"}
    with pytest.raises(LoadError, match=r"'depth'.*does not lie below") as raised:
        generator(remote, all_three(lambda file: "../private/depth0.mkv"))
    assert "secret" not in str(raised.value)
