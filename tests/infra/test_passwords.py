import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.passwords import without_passwords


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("postgresql://me:secret@db:5432/x", "postgresql://me@db:5432/x"),
        ("no answer from http://me:p@ss/w:rd@host/a today", "no answer from http://me@host/a today"),
        ("postgresql://db/x?password=secret&sslmode=require", "postgresql://db/x?sslmode=require"),
        ("http://host:5000/path", "http://host:5000/path"),
        ("postgresql://db:5432/sweeps?user=me@corp", "postgresql://db:5432/sweeps?user=me@corp"),
        ("postgresql://me:secret@db/x?application_name=a@b", "postgresql://me@db/x?application_name=a@b"),
        ("http://[::1]:5000/users/me@corp", "http://[::1]:5000/users/me@corp"),
        ("s3://key:se/cr+et@bucket/sweeps", "s3://key@bucket/sweeps"),
        ("postgresql://me:wh?at@db/x", "postgresql://me@db/x"),
        ("['http://a:80/x','http://me:secret@b/y']", "['http://a:80/x','http://me@b/y']"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_only_the_password_goes(text, safe):
    assert without_passwords(text) == safe


def test_the_database_driver_gets_the_host_and_user_that_were_written():
    from sqlalchemy import make_url

    from shiftsweep.infra.passwords import for_sqlalchemy

    url = make_url(for_sqlalchemy("postgresql://db:5432/sweeps?user=me@corp"))
    assert (url.host, url.port, url.database, url.query["user"]) == ("db", 5432, "sweeps", "me@corp")


def test_a_url_whose_password_has_no_clear_end_is_refused(project):
    with pytest.raises(InputError, match=r"storage has a second @.*write @ as %40") as refusal:
        project.plan(storage="s3://key:secret@bucket/me@corp")
    assert "secret" not in str(refusal.value)
    escaped = project.plan(storage="s3://key:secret@bucket/me%40corp").spec.storage
    assert without_passwords(escaped) == "s3://key@bucket/me%40corp"
