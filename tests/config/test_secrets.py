"""Credentials reach no message, result or pickle."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import stored

import kflock
from kflock.config import secrets
from kflock.config.secrets import public, redact, remember


@pytest.fixture(autouse=True)
def nothing_known(monkeypatch):
    monkeypatch.setattr(secrets, "_known", set())


@pytest.mark.parametrize("login", ["me:hunter2", "me@corp.example:hunter2", "me:p@hunter2", "me:a/b@hunter2"])
def test_a_login_is_hidden_whatever_it_holds(login):
    url = f"memory://{login}@host/x.csv"
    assert public(url) == redact(url) == "memory://***@host/x.csv"


@pytest.mark.parametrize(
    "start", ["https://host/x.csv", "HTTP://host:80/x", "s3://b/x.csv", "zip://a::https://h/x.zip"]
)
@pytest.mark.parametrize(
    "query",
    [
        "T0KENT0KEN",
        "T0KEN/T0KEN",
        "a.b.tokentok",
        "a=it's&sig=T0KENT0KEN",
        'a="b"&T0KENT0KEN',
        "to=me@x&s=a/T0KENT0KEN",
    ],
)
def test_a_whole_query_is_hidden(start, query):
    assert public(f"{start}?{query}") == f"{start}?***"
    assert redact(f"Could not read '{start}?{query}': 500.") == f"Could not read '{start}?***': 500."


@pytest.mark.parametrize("url", ["https://me:a?b=T0KEN@host/x.csv", "http://[2001:db8::1]/x?to=me@x&sig=T0KEN"])
def test_where_a_password_or_a_query_may_be_meant_both_are_hidden(url):
    assert public(url) == redact(url) == url.partition(":")[0] + "://***"


@given(st.text("ab=&?/@:#'\" %.", max_size=8), st.text("ab=&?/@:#'\" %.", max_size=8))
def test_any_query_of_a_given_url_is_hidden(before, after):
    url = f"https://host/x.csv?{before}T0KENT0KEN{after}"
    remember(url)
    assert "T0KEN" not in public(url) + redact(f"Cannot open {url}: no")


@pytest.mark.parametrize(
    "path",
    [
        "abfss://container@account.dfs.core.windows.net/x.csv",
        "s3://bucket/part-?.parquet",
        "s3://bucket/day-??/year=2027/*.csv",
        "s3://bucket/y=202?-m=01/a.csv",
        "example://blobs?rows=1000000",
        "/data/what?really=yes.csv",
    ],
)
def test_what_is_no_credential_stays(path):
    remember(path)
    assert public(path) == redact(path) == path


@pytest.mark.parametrize("top", [".", "memory://pickled"])
def test_a_pickled_model_holds_its_labels_but_no_storage_options(top, cli):
    cli("fit", "example://digits", "-k", 3, "-o", f"{top}/out.zarr")
    pickled = pickle.dumps(kflock.load(f"{top}/out.zarr", {"secret": "hunter2hunter2"}))
    assert b"hunter2" not in pickled
    np.testing.assert_array_equal(pickle.loads(pickled).labels_, stored(f"{top}/out.zarr")["labels"])


def test_a_plain_word_in_a_query_is_not_hidden_elsewhere():
    remember("https://host/x.csv?download")
    assert redact("downloads/out.zarr") == "downloads/out.zarr"


def test_a_usage_error_hides_the_query_of_the_argument_that_it_quotes(cli):
    said = cli("show", "out.zarr", "http://127.0.0.1:1/x.csv?T0KENT0KEN", status=2)
    assert "x.csv?***" in said.err
