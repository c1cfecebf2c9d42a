import gzip

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harp_core import HarpError
from harp_tools.io import tables
from harp_tools.io.tables import read_table, write_table

PLAIN = "id,concepts\n007,é|b|c\nNA,\n"


@pytest.fixture
def read(tmp_path):
    def read(content, *required, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, required, **options)

    return read


@pytest.mark.parametrize("required", [(), ("id",), ("id", "concepts")])
@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.replace(",", separator) for separator in (",", ";", "\t", " , ")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", ",,\n", "\n\n,\n")),
        *(PLAIN.encode(code) for code in ("utf-8-sig", "utf-16", "cp1252")),
        *(title + PLAIN for title in ("My rows\n\n", "My rows,\n,\n", "sep=,\n")),
        gzip.compress(PLAIN.encode(), mtime=0),
        'id|concepts\n007|"é|b|c"\nNA|\n',
        '"id";"concepts"\n"007"; "é|b|c"\n"NA"',
    ],
)
def test_the_ways_that_people_save_a_table(read, content, required):
    assert read(content, *required).to_dict("list") == {
        "id": ["007", "NA"],
        "concepts": ["é|b|c", ""],
    }


WORDS = ["José", "Müller", "Weiß", "Muñoz", "créée", "Œdème", "à gauche", "é", "€", "37°C", "l’été"]
FILLER = "".join(f"r{n},nodule\n" for n in range(1000))
LAYOUTS = {
    "tiny": "id\n{}\n",
    "short": "id,concepts\n007,{}\nNA,\n",
    "repeated": "id,concepts\n" + "1,{0}\n" * 40,
    "rare": f"id,concepts\n{FILLER[:999]}\nx,{{}}\n{FILLER}",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_survive_however_little_text_there_is(read, encoding, layout):
    for word in WORDS + ([] if encoding == "cp1252" else ["Иванов", "肺炎"]):
        table = read(LAYOUTS[layout].format(word).encode(encoding), "id")
        assert word in table.iloc[:, -1].tolist()


def test_spelling_and_line_numbers(read):
    text = 'Rows, by me\n ID ;TEXT;Site\n1;"a\nb";x\n\n2;c;y\n'
    table = read(text, "id", optional=["text"])
    assert list(table.columns) == ["id", "text", "Site"]
    assert table["text"].to_dict() == {3: "a\nb", 6: "c"}


@pytest.mark.parametrize("required", [(), ("concepts",)])
def test_bars_in_a_lone_column_join_concepts(read, required):
    assert read("concepts\na|b|c\nd|e|f\n", *required)["concepts"].tolist() == ["a|b|c", "d|e|f"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("name,age\na,1\n", "no column 'id'; it has: name, age"),
        ("id,ID\n1,2\n", "'id' appears twice"),
        ("id,a\n1,2\n3,4,5\n", "line 3: '5' lies beyond"),
        ('id,a\n1,"open\n2,b\n', "line 2: a quoted cell"),
        (b"PK\x03\x04abc", "spreadsheet"),
        (bytes(range(256)), "binary"),
        (b"id,label\nab,edema\0\ncd,mass\n\n", "binary data"),
        (PLAIN.encode("utf-16-le"), "Save it as CSV"),
        (gzip.compress(PLAIN.encode(), mtime=0)[:-9], "cut short"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(HarpError, match=rf"table\.csv.*{message}"):
        read(content, "id")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit(read, monkeypatch, pack):
    monkeypatch.setattr(tables, "MAX_BYTES", 100)
    with pytest.raises(HarpError, match="over the limit"):
        read(pack(b"id\n" * 50))


def test_formulas_are_neutralised_and_numbers_are_not(tmp_path):
    frame = pd.DataFrame({"@a": ["=1+1", "-1.5", "\tx", None], "n": [-1, 2, 3, 4]})
    write_table(frame, tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == "'@a,n\n'=1+1,-1\n-1.5,2\n'\tx,3\n,4\n"
    assert frame["@a"][0] == "=1+1"


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.text("ab1é'\"=+-@,;| \t\r\n", max_size=6), max_size=6),
    st.sampled_from(["a.csv", "a.csv.gz"]),
)
def test_round_trip(tmp_path_factory, cells, name):
    path = tmp_path_factory.getbasetemp() / name
    write_table(pd.DataFrame({"text": cells, "id": range(len(cells))}), path)
    assert read_table(path)["text"].tolist() == [cell.strip() for cell in cells]
