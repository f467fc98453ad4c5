import pytest

from whisper_gpu.errors import OptionError
from whisper_gpu.options import Options

TERMS = ("Dashwood", "Norland Park", "Zoë")


def terms(given):
    return Options.parse(hotwords=given).hotwords


@pytest.mark.parametrize(
    "given",
    [
        "Zoë, Dashwood,Norland  Park,",
        "Dashwood\nNorland Park; Zoë，Zoë",
        ["Zoë", " Dashwood, Norland Park", ""],
        iter(TERMS),
    ],
)
def test_a_line_or_a_list(given):
    assert terms(given) == TERMS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_editors_and_spreadsheets_save_it(tmp_path, encoding):
    path = tmp_path / "names.TXT"
    path.write_bytes('# people\r\nDashwood,,\r\n\r\n"Norland Park"\tZoë'.encode(encoding))
    assert terms(path) == terms(str(path)) == TERMS
    assert terms([str(path)]) == (str(path),)  # as a server passes on what a client sent


def test_bullets_and_old_line_ends_are_no_part_of_a_term(tmp_path):
    path = tmp_path / "names.txt"
    path.write_bytes("# people\r- Dashwood\r • Norland Park\r\ufeffZoe\u0308".encode())
    assert terms(path) == TERMS


def test_what_cannot_be_a_list_is_named(tmp_path):
    (tmp_path / "names.md").write_text("Dashwood")
    (tmp_path / "old.txt").write_bytes("Zoë".encode("latin-1"))
    for given, cause in [
        (tmp_path / "old.txt", "save it as UTF-8"),
        (str(tmp_path / "names.md"), "save the list as .txt"),
        (str(tmp_path / "missing.txt"), "missing.txt: No such file"),
        ([f"term {n}" for n in range(5001)], "5001 terms, and the limit is 5000"),
        ("a" * 500_001, "over 500000 characters"),
        ([1, 2], "give text"),
    ]:
        with pytest.raises(OptionError, match=cause):
            terms(given)
    assert len(terms([f"term {n}" for n in range(5000)])) == 5000
