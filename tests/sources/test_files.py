"""Files as people save them: the clean result, or a message that names the cause."""

import contextlib
import datetime
import gzip
import json

import numpy as np
import openpyxl
import pytest
from helpers import DATA, close, close_with_gaps
from hypothesis import given
from hypothesis import strategies as st

import fitline
import fitline.specification.base
from fitline import File
from fitline.advice import command_line

FILES = DATA / "files"
CASES = json.loads((FILES / "cases.json").read_text())
LONG = 250_000  # enough rows that the file is cut into blocks


@pytest.fixture
def save(tmp_path):
    def save(text, name="data.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def values(path, **options):
    """Column x as fitline reads it, by way of a model that predicts x itself."""
    data = File(path, **options)
    model = fitline.fit("x ~ 0 + I(x)", data)
    return model.predict(data)


def column(cells, separator=","):
    return f"n{separator}x\n" + "".join(f'{n}{separator}"{cell}"\n' for n, cell in enumerate(cells))


@pytest.mark.parametrize("name", [*CASES["same_result"], *CASES["same_result_with_option"]])
def test_same_result(name):
    encoding = CASES["same_result_with_option"].get(name, [None])[-1]
    model = fitline.fit(CASES["formula"], File(FILES / name, encoding=encoding))
    close(model.estimates, CASES["estimates"], 1e-11)
    assert model.n == CASES["n"]


@pytest.mark.parametrize("name", CASES["refused_naming"])
def test_refused(name):
    with pytest.raises(fitline.DataError) as caught, command_line():
        fitline.fit(CASES["formula"], FILES / name)
    assert all(word in str(caught.value) for word in [name, *CASES["refused_naming"][name]])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "7", "-2,000"], [1234.5, 7, -2000]),
        (["1.234,5", "7", "2.000"], [1234.5, 7, 2000]),
        (["1 234,5", "1\u202f000", "−3"], [1234.5, 1000, -3]),
        (["1'234.5", "1,23,456", "1e3"], [1234.5, 123456, 1000]),
        (["$1,200", "($5)", "-$7"], [1200, -5, -7]),
        (["12,50 €", "3 €", "-1 €"], [12.5, 3, -1]),
        (["5%", "12.5 %", "0"], [0.05, 0.125, 0]),
        (["0,123", "1,234", "2"], [0.123, 1.234, 2]),
        (["1.234", "2.5e-3", " 3 "], [1.234, 0.0025, 3]),
        (["1", "n/a", "NULL", " ", ".", "2"], [1, None, None, None, None, 2]),
        (["TRUE", "false", "NA"], [1, 0, None]),
        (["01/01/1970", "02/02/1970"], [0, 32]),
        (["Feb 1970", "1970-03", "02JAN1970"], [31, 59, 1]),
        (["1970-01-02", "Jan 3, 1970", "4th January 1970", "5-Jan-70", "1970/01/06"], [1, 2, 3, 4, 5]),
        (["13.01.1970", "02.01.1970 12:00"], [12, 1.5]),
        (["1/13/1970 6:00 PM", "1/2/70"], [12.75, 1]),
        (["1970-01-02T06:00:00+06:00", "1970-01-02 12:00:00Z", "1970-01-01T18:00-0600"], [1, 1.5, 1]),
    ],
)
def test_spellings(save, cells, expected):
    close_with_gaps(values(save(column(cells))), expected, 1e-14, 1e-14)


@pytest.mark.parametrize(
    ("cells", "pattern", "options", "expected"),
    [
        (["1,234", "2,500"], "ambiguous.*decimal=", {"thousands": ","}, [1234, 2500]),
        (["1,234", "2,500"], "line 2", {"decimal": ","}, [1.234, 2.5]),
        (["01/02/1970", "03/01/1970"], 'date_format="%d/%m/%Y"', {"date_format": "%d/%m/%Y"}, [31, 2]),
        (["1", "2", "-"], "line 4.*missing=", {"missing": "-"}, [1, 2, None]),
        (["€950", "€1.000"], "ambiguous", {"thousands": "."}, [950, 1000]),
        (["1,5", "-99,9", "q"], '"q"', {"missing": ["q", "-99,9"]}, [1.5, None, None]),
        (["5%", "7"], "mixes units", {"missing": ["7"]}, [0.05, None]),
        (["$5", "€7"], "mixes units", {"missing": "€7"}, [5, None]),
        (["1.5", "2.5", "3,5"], '"3,5".*line 4', {"missing": "3,5"}, [1.5, 2.5, None]),
        (["13/01/1970", "14/01/1970", "01/15/1970"], "not a date.*line 4", {"missing": "01/15/1970"}, [12, 13, None]),
    ],
)
def test_an_option_settles_it(save, cells, pattern, options, expected):
    with pytest.raises(fitline.DataError, match=pattern):
        values(save(column(cells)))
    close_with_gaps(values(save(column(cells)), **options), expected, 1e-14)


def test_a_point_among_decimal_commas_groups_thousands(save):
    close(values(save("n;x\n1;1.234\n2;2.500\n"), thousands="."), [1234, 2500])
    model = fitline.fit("y ~ x", save("y;x\n1,5;1.000\n2,5;2.000\n"))
    close(model.coef["x"], 0.001)
    with pytest.raises(fitline.DataError, match="ambiguous"):
        values(save("n;x\n1;1.234\n2;2.500\n"))


@pytest.mark.parametrize(
    "text",
    [
        "x|n\r1|a\r2|b\r",
        "x,n\r\n1,a\n2,b\r\n",
        "x,n\n1,a\n   \n2,b",
        'n,x\n"a\nb",1\n"c,""d",2\n',
        "x,n,\n1,a\n2,b\n",
        "x,n\n1,a,\n2,b,\n",
        "sep=;\nx;n\n1;a\n2;b\n",
        '"x","n"\n"1",1,"a"\n"2",2,"b"\n',
        'n,  x\n"a",  "1"\n"b",  "2"\n',
        "x\n1\n2\n",
        "x\n\nn,x\n#a,1\n'b,2\n",
        '\ufeff"x","n"\n1,a\n2,b\n',
        "n,n,x\n1,1,1\n2,2,2\n",
        'x,"a\nb"\r\n1,a\r\n2,b\r\n',
        "Title\nx,n\r\n1,a\r\n2,b\r\n",
        '"Q" report\nx,n\n1,a\n2,b\n',
        'n,x\n"a"  ,  "1"  \n"b",2\n',
        pytest.param("x,n\n1," + "a" * 200_000 + "\n2,b\n", id="long"),
    ],
)
def test_layouts(save, text):
    close(values(save(text)), [1, 2])


@pytest.mark.parametrize(
    ("content", "name", "pattern"),
    [
        ("", "a.csv", "empty"),
        ("\n\n", "a.csv", "empty"),
        ("1,2\n3,4\n", "a.csv", "header is missing"),
        ("n,x\n1,2\n3", "a.csv", "line 3.*truncated"),
        ('n,x\n1,2\n"3,4\n5,6\n', "a.csv", "line 3.*quote"),
        ('n,x\n"a\nb",2\n\nc,3\nd,q\n', "a.csv", "line 6"),
        (b"SQLite format 3\0" + bytes(99), "a.db", "SQLite database"),
        (bytes(range(256)), "a.bin", "not text"),
        ("n,x\na,1,5\nb,2,5\n", "a.csv", "line 2 has 3"),
        ('[{"x": 1}]', "a.json", "not JSON Lines"),
        (gzip.compress(b"x\n" + b"12345\n" * 50_000, mtime=0)[:-8] + b"\0" * 8, "a.csv.gz", "damaged"),
        (
            gzip.compress(b"n,x\n" + b"".join(b"%d,%d\n" % (i, i * i) for i in range(90_000)), mtime=0)[:-9000],
            "a.csv.gz",
            "truncated",
        ),
        ("PAR1 and no more", "a.parquet", "truncated"),
        ("text", "a.xlsx", "damaged"),
        ('{"x": 1}\n{"x": ', "a.jsonl", "truncated"),
        ('{"x": 1}\n\n{"x": 2}\n{"x": "q"}', "a.jsonl", '"q".*line 4'),
        ("x,n\n1,2\ninf,2\n", "a.csv", "finite.*line 3"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults(save, content, name, pattern):
    with pytest.raises(fitline.DataError, match=pattern):
        values(save(content, name))


@pytest.mark.parametrize(
    ("last", "outcome"),
    [
        (b"2.5,a", 2.5),
        (b'"1,234.5",a', 1234.5),
        (b"n/A,a", np.nan),
        (b"7,a\r", 7),
        (b"tbc,a", '"tbc".*line 250002'),
        (b"1,a,b", "line 250002 has 3"),
        (b"1", "line 250002 has 1"),
        (b"\xe9,a", "line 250002.*encoding="),
        (b'"1,234",a', "ambiguous"),
        (b"5%,a", "mixes units"),
    ],
)
def test_a_late_surprise(save, last, outcome):
    path = save(b"x,n\n" + b"123456,abc\n" * LONG + last + b"\n")
    if isinstance(outcome, str):
        with pytest.raises(fitline.DataError, match=outcome):
            values(path)
    else:
        close_with_gaps(values(path)[-2:], [123456, outcome])


def test_a_late_value_settles_the_dates(save):
    close(values(save("x,n\n" + "02/01/1970,a\n" * LONG + "13/01/1970,a\n"))[-2:], [1, 12])


def test_numbers_never_become_levels(save):
    for cells in (["tbc"] * 3000 + list(range(500)), ["tbc"] * 3000 + list(range(9)), [f"{n} kg" for n in range(50)]):
        with pytest.raises(fitline.DataError, match=r"looks like numbers.*line \d+"):
            fitline.fit("n ~ x", save(column(cells * (1 + LONG // len(cells)))))


@pytest.mark.parametrize("repeats", [1, LONG // 4])
def test_words_in_a_text_column_are_levels(save, repeats):
    model = fitline.fit("y ~ g", save("y,g\n" + "1.5,NA\n2.5,None\n4.0, de\n3.5,DE\nNA,DE\n5.5,\n" * repeats))
    assert model.names == ["Intercept", "g[T.NA]", "g[T.None]", "g[T.de]"]
    assert model.n == 4 * repeats
    assert '"DE"/"de"' in str(model.notes)
    assert "missing=" in str(model.notes)


def test_an_empty_first_file_decides_nothing(save):
    assert fitline.fit("y ~ g", [save("y,g\n", "a.csv"), save("y,g\n1,a\n2,b\n", "b.csv")]).names[1] == "g[T.b]"


def test_long_ids_stay_apart(save):
    model = fitline.fit("y ~ C(g)", save("y,g\n1,9007199254740993\n2,9007199254740992\n4,007\n5,7\n6,7.0\n"))
    assert model.names[1:] == ["C(g)[T.7]", "C(g)[T.9007199254740992]", "C(g)[T.9007199254740993]"]


def test_totals_and_identifiers(save):
    rows = "name,y,x\n" + "".join(f"n{i},{i * i + 3},{i + 1}\n" for i in range(10))
    with pytest.raises(fitline.DataError, match=r"line 12.*total"):
        fitline.fit("y ~ x", save(rows + "Total,315,55\n"))
    with pytest.raises(fitline.DataError, match="total"):
        fitline.fit("y ~ x", save(rows + "Total,31.5,55\n"))
    for ending in ("n,315,5.5\n", "Total,315,55\nAverage,31.5,5.5\n"):
        assert "total" in fitline.fit("y ~ x", save(rows + ending)).notes[0]
    with pytest.raises(fitline.DataError, match=r'"name".*identifiers'):
        fitline.fit("y ~ .", save(rows))
    assert fitline.fit("y ~ . - name", save(rows)).names == ["Intercept", "x"]


def test_a_file_that_changes_between_passes(save, monkeypatch):
    path = save("y,g\n" + "1.25,a\n2.125,b\n" * 3 * LONG)
    learn = fitline.specification.base.learn_recipes

    def learn_then_append(*arguments):
        design = learn(*arguments)
        path.write_text(path.read_text() + "3,a\n")
        return design

    monkeypatch.setattr(fitline.specification.base, "learn_recipes", learn_then_append)
    with pytest.raises(fitline.DataError, match="changed"):
        fitline.fit("y ~ g + scale(y)", path)


def test_workbooks(tmp_path):
    book = openpyxl.Workbook()
    for sheet, cells in (
        (book.active, [0.1234567890123456, "NA", 1e-12, "2.5"]),
        (book.create_sheet("b"), [datetime.date(1970, 1, 3), None, datetime.date(1970, 1, 9), "?"]),
    ):
        for row in [[], [None, "Title"], [None, "n", "x"], *([None, n, cell] for n, cell in enumerate(cells))]:
            sheet.append(row)
    book.save(path := tmp_path / "book.xlsx")
    close_with_gaps(values(path, sheet="Sheet"), [0.1234567890123456, None, 1e-12, 2.5], 1e-15)
    close_with_gaps(values(path, sheet=1, missing="?"), [2, None, 8, None])
    for options, pattern in (({}, "sheet="), ({"sheet": "b"}, "sheet b, row"), ({"sheet": "c"}, "no sheet")):
        with pytest.raises(fitline.DataError, match=pattern):
            values(path, **options)


def test_new_files_are_read_as_the_fitted_one_was(save):
    fitted = save(
        "y;x;day\n1;1,5;13/01/1970\n2;2,5;15/01/1970\n4;0,5;20/01/1970\n3;?;20/01/1970\n5;3;é\n".encode("cp1252")
    )
    model = fitline.fit("y ~ x + day", File(fitted, encoding="cp1252", missing=["?", "é"]))
    found = model.predict(save("x;day\n1,234;02/01/1970\n?;é\n".encode("cp1252"), "new.csv"))
    close_with_gaps(found, [model.estimates @ [1, 1.234, 1], None])


@pytest.mark.parametrize(
    ("fitted", "new", "pattern"),
    [
        (["1%", "2%"], ["5"], "written in %"),
        (["$1", "$2"], ["€5"], r"in \$"),
        (["13/01/2020", "14/01/2020"], ["01/02/2020", "01/13/2020"], "day first"),
    ],
)
def test_new_rows_must_mean_the_same(save, fitted, new, pattern):
    with pytest.raises(fitline.DataError, match=pattern):
        fitline.fit("n ~ x", save(column(fitted))).predict(save(column(new), "new.csv"))


def test_typed_numbers_never_take_a_decimal_comma(save, tmp_path):
    model = fitline.fit("y ~ x", save("y;x\n1;1\n2;2\n3;3,0\n"))
    book = openpyxl.Workbook()
    for row in (["x", "mixed"], [1.125, 1.125], [2.375, "NA"]):
        book.active.append(row)
    book.save(tmp_path / "new.xlsx")
    close(model.predict(tmp_path / "new.xlsx"), [1.125, 2.375])
    close(model.predict(save('{"x": 1.125}', "new.jsonl")), [1.125])
    close(fitline.fit("mixed ~ 1", tmp_path / "new.xlsx").estimates, [1.125])


CELLS = st.sampled_from(
    [
        "1",
        "2.5",
        "-3",
        "1,5",
        "NA",
        "",
        " ",
        "a",
        '"',
        '"1,234"',
        "5%",
        "2020-01-02",
        "1/2/20",
        "é",
        "\0",
        "1e999",
        "x",
        "true",
    ]
)


@given(
    st.sampled_from([",", ";", "\t"]),
    st.lists(st.lists(CELLS, min_size=2, max_size=2) | st.lists(CELLS, max_size=3), max_size=6),
    st.just(b"") | st.binary(max_size=6),
)
def test_any_file_gives_a_model_or_a_refusal(tmp_path_factory, separator, rows, tail):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes("\n".join(separator.join(row) for row in [["y", "x"], *rows]).encode() + tail)
    with contextlib.suppress(fitline.FitlineError):
        model = fitline.fit("y ~ x", path)
        assert 0 < model.n <= len(rows) + 3
        assert str(model)
