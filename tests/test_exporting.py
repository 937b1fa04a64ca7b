"""Rows of text that are passed on whole, against the same rows taken apart and joined again."""

import csv
import gzip
import io

import pytest

import fitline
from fitline.sources.formats import stored
from fitline.sources.formats.delimited import DelimitedPart

MODEL = fitline.fit("y ~ x", {"x": [0, 1, 2, 3], "y": [1, 3, 5, 8]})
FILES = {
    "plain": "x,note\n1.50,a\n,b\n3e0,=c\n",
    "no last line break": "x,note\n1,a\n2,b",
    "Windows": "x,note\r\n1,a\r\n2,b\r\n",
    "old Mac": "x,note\r1,a\r2,b\r",
    "mixed line breaks": "x,note\n1,a\r2,b\n\n3,c\r\n",
    "blank lines": "x,note\n\n1,a\n  \n2,b\n,\n\n",
    "quotes": 'x,note\n1,"a, b"\n2,"say ""no"""\n3,5" nail\n',
    "quoted line breaks": 'x,note\r\n1,"a\r\nb"\r\n2,"c\n\nd"\r\n',
    "padding": 'x,note\n1, "a" \n2,b\n',
    "comments": "# made today\nx,note\n1,a\n# and then\n2,b\n",
    "R": '"x","note"\n1,"a"\nNA,NA\n',
    "some empty ends": "x,note\n1,a\n2,b,,\n3,c\n,,,\n",
    "all with empty ends": "x,note,\n1,a,\n2,b,\n",
    "one column": "x\n1\n\n3\n",
    "no rows": "x,note\n",
    "not ASCII": "\ufeffx,note\n1,é\n2,日本\n",
}


def cells(data, **options):
    stream = io.BytesIO()
    MODEL.write_predictions(data, stream, **options)
    assert stream.getvalue().endswith(b"\n")
    return list(csv.reader(io.StringIO(stream.getvalue().decode(), newline="")))


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("name", FILES)
def test_whole_rows_have_the_same_cells(tmp_path, monkeypatch, name, copies):
    (path := tmp_path / "rows.csv").write_bytes(FILES[name].encode())
    whole = cells([path] * copies, interval="prediction")
    monkeypatch.setattr(DelimitedPart, "has_rows_for", lambda *_: False)
    assert whole == cells([path] * copies, interval="prediction")


def test_a_row_keeps_its_own_text(tmp_path):
    (path := tmp_path / "rows.tsv").write_bytes(b'x\tnote\n1.50\t"a"\n\tb, c\n')
    MODEL.write_predictions(path, tmp_path / "out.tsv")
    header, first, second = (tmp_path / "out.tsv").read_text().splitlines()
    assert (header, second) == ("x\tnote\tprediction", "\tb, c\t")
    assert first.rpartition("\t")[0] == '1.50\t"a"'
    assert float(first.rpartition("\t")[2]) == pytest.approx(0.8 + 2.3 * 1.5)


@pytest.mark.parametrize("rows", [None, 2500])
def test_rows_stay_beside_their_predictions_across_blocks(tmp_path, monkeypatch, rows):
    monkeypatch.setattr(stored, "BLOCK_BYTES", 2**12)
    lines = [f'{x},"a\nb"' if x % 1000 == 999 else f"{x},a" for x in range(4000)]
    (path := tmp_path / "rows.csv.gz").write_bytes(gzip.compress("\n".join(["x,note", *lines]).encode()))
    _, *found = cells(fitline.File(path, rows=rows))
    assert [int(x) for x, _, _ in found] == list(range(rows or 4000))
    assert [float(value) for _, _, value in found] == pytest.approx([0.8 + 2.3 * x for x in range(rows or 4000)])
