import pytest

from shiftsweep.infra.passwords import without_passwords


@pytest.mark.parametrize(
    ("text", "safe"),
    [
        ("postgresql://me:secret@db:5432/x", "postgresql://me@db:5432/x"),
        ("no answer from http://me:p@ss/w:rd@host/a today", "no answer from http://me@host/a today"),
        ("postgresql://db/x?password=secret&sslmode=require", "postgresql://db/x?sslmode=require"),
        ("http://host:5000/path", "http://host:5000/path"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
    ],
)
def test_only_the_password_goes(text, safe):
    assert without_passwords(text) == safe
