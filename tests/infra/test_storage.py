import pytest

from shiftsweep.infra.errors import InputError
from shiftsweep.infra.storage import Storage, Superseded, arrow_uri


@pytest.fixture(params=["path", "uri"])
def storage(request, tmp_path):
    return Storage(str(tmp_path) if request.param == "path" else tmp_path.as_uri()).claim()


def put(storage, name, content):
    with storage.commit(name) as path:
        path.write_bytes(content)


def test_files_and_folders_come_back(storage):
    put(storage, "a/one", b"1")
    with storage.commit("a/folder") as folder:
        (folder / "deep").mkdir(parents=True)
        (folder / "deep" / "two").write_bytes(b"2")
    assert storage.names("a") == ["folder", "one"]
    with storage.fetch("a/one") as one, storage.fetch("a/folder") as folder:
        assert (one.read_bytes(), (folder / "deep" / "two").read_bytes()) == (b"1", b"2")
    storage.remove("a/folder")
    storage.remove("a/absent")
    assert storage.names("a") == ["one"]


def test_a_write_that_breaks_off_leaves_the_old_file(storage):
    put(storage, "file", b"old")
    with pytest.raises(KeyError), storage.commit("file") as path:  # noqa: PT012
        path.write_bytes(b"ne")
        raise KeyError
    assert storage.read("file") == b"old"


def test_an_earlier_launch_cannot_commit_even_what_it_has_begun(storage):
    with pytest.raises(Superseded), storage.commit("file") as path:  # noqa: PT012
        path.write_bytes(b"stale")
        put(storage.claim(), "file", b"new")
    with pytest.raises(Superseded):
        put(storage, "file", b"stale")
    assert storage.read("file") == b"new"


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("s3://bucket/my café?region=a", "s3://bucket/my%20caf%C3%A9?region=a"),
        ("s3://bucket/caf%C3%A9", "s3://bucket/caf%C3%A9"),
        ("s3://key@bucket/a", "s3://bucket/a"),
        ("s3://key:secret@bucket/a", "s3://key:secret@bucket/a"),
    ],
)
def test_a_uri_is_given_to_arrow_as_it_takes_them(written, given):
    assert arrow_uri(written) == given


def test_an_unknown_scheme_is_a_mistake_in_the_input():
    with pytest.raises(InputError, match="s4://bucket is no storage"):
        Storage("s4://bucket").has("file")
