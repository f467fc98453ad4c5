import pytest

from whisper_gpu import OptionError
from whisper_gpu.files.origins import Recipe
from whisper_gpu.formats import Layout
from whisper_gpu.options import Options
from whisper_gpu.text.pairs import split_pair

PAIRS = (("Muller", "Müller, Jr."), ("dash wood", "Dashwood"))


@pytest.mark.parametrize(
    "text",
    [
        "# Names\ndash wood => Dashwood\n\n  Muller=>Müller, Jr.",
        "dash  wood -> Dashwood\r\nMuller -> Müller, Jr.\r\n",
        "dash wood\tDashwood\t\nMuller\tMüller, Jr.\t\n",
        'From,To\ndash wood,Dashwood\nMuller, "Müller, Jr."\n,\n',
        "dash wood;Dashwood\nMuller;Müller, Jr.\n",
        "dash wood = Dashwood\nMuller = Müller, Jr.\nMuller = Müller, Jr.",
        '"dash wood" => "Dashwood"\n\xa0\n“Muller” => “Müller, Jr.”',
        '{"dash wood": "Dashwood", "Muller": "Müller, Jr."}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_people_save_them(tmp_path, text, encoding):
    (path := tmp_path / "pairs.txt").write_bytes(text.encode(encoding))
    assert Options.parse(replace=path).replace == Options.parse(replace=str(path)).replace == PAIRS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"a => b\nc d\n", "line 2 is 'c d'"),
        (b"a => b\nc = d\n", "line 2 is 'c = d'"),
        (b"a,b,c", "line 1"),
        (b"=> b", "give an old and a new spelling"),
        (b"a => b\na => c", "turns 'a' into 'b' and 'c'"),
        (b'{"a": 1}', "give an old and a new spelling"),
        ("Muller => Müller".encode("cp1252"), "save it as UTF-8"),
        (b"a => " + b"b" * 201, "the limit is 200"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, data, cause):
    (path := tmp_path / "pairs.txt").write_bytes(data)
    with pytest.raises(OptionError, match=cause):
        Options.parse(replace=path)


def test_a_field_of_the_server_holds_one_pair():
    assert split_pair("a,b\r\n") == ("a", "b")
    with pytest.raises(OptionError, match="give each pair by itself"):
        split_pair("a => b\nc => d")


def test_finished_work_is_known_by_the_pairs_and_not_by_the_path(tmp_path):
    def recipe(name, text):
        (tmp_path / name).write_text(text)
        return Recipe.of(None, None, Options.parse(replace=tmp_path / name), Layout())

    assert recipe("a", "x => y\np => q") == recipe("b", "p,q\nx,y") != recipe("a", "x => z\np => q")
