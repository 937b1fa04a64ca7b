"""Files as they are published: the right fit, with a note of the lines left out, or a refusal that names the way."""

import numpy as np
import openpyxl
import pytest
from helpers import close, command
from hypothesis import given
from hypothesis import strategies as st

import fitline
from fitline import File
from fitline.sources.formats import lines, stored

ROWS = [(1, 3.5), (2, 4.5), (3, 7.5), (4, 8.5), (5, 11.5), (6, 12.5)]
LINE = np.polyfit(*zip(*ROWS), 1)[::-1]


def body(pattern="{},{}\n", rows=ROWS):
    return "".join(pattern.format(*row) for row in rows)


@pytest.fixture(params=["whole", "in blocks"])
def save(request, tmp_path, monkeypatch):
    """Each file is also cut into blocks of a few lines, as a large one is."""
    if request.param == "in blocks":
        monkeypatch.setattr(stored, "BLOCK_BYTES", 64)

    def save(text, name="data.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    ("text", "left_out"),
    [
        ("   x     y\n" + body("{:4} {:6}  \r\n"), None),
        ("x\t\ty\n" + body("{} \t {}\n"), None),
        ('"name" "x" "y"\n' + body('"row {0}" "a b" {0} {1}\n'), None),
        ("# x,y\n" + body(), None),
        ("#x,y\n" + body(), None),
        ("# x and y, measured\n#  x  y\n" + body(" {} {}\n"), None),
        ("tag,x,y\n" + body("#{0},{0},{1}\n"), None),
        ("x,y\n" + body(rows=ROWS[:2]) + "3,7.5,,\n" + body(rows=ROWS[3:]), None),
        ("x,y\n" + body(rows=ROWS[:3]) + '# a 5" lamp\n' + body(rows=ROWS[3:]), "line 5"),
        ("id,x,y\n" + body("{0},{0},{1}\n") + "#7,7,99\n", "line 8"),
        ("g,x,y\n" + body("a,{},{}\n") + "# a,50,1\n", "line 8"),
        ("g,x,y\n" + body("a,{},{}\n", ROWS[:5]) + "*New York,6,12.5\n", None),
        ("#x y\n#mg mV\n#\n" + body("{} {}\n"), "line 2"),
        ("x  y\n-- ---\n" + body("{}  {}\n"), "line 2"),
        ("x\ty\n5s\t14n\n" + body("{}\t{}\n"), "line 2"),
        ("x,y,n\r" + body('{},{},"a\nb"\r'), None),
        ("x,y\n" + body() + "\n" * 120 + ",,\n", None),
        ("x,y\n[-],$\n" + body(), "line 2"),
        ("x,y\nmg,mV\n" + body(), 'line 2 ("mg,mV")'),
        ("x,y\n$,m2\nAvg,Avg\n" + body(), "line 3"),
        ("x,y\n" + body() + "\nSource: us, 2020\nAll rights reserved", "line 10"),
        ("x,y\n" + body() + ",\nFigures are rounded,\n", "line 9"),
        ("n,x,y\n" + body("a,{},{}\n") + "* provisional figures\n", "line 8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_same_fit(save, text, left_out):
    model = fitline.fit("y ~ x", save(text))
    close(model.estimates, LINE)
    assert model.n == 6
    assert [left_out in note for note in model.notes] == ([True] if left_out else [])


def test_any_number_of_comments_may_come_first(tmp_path):
    (path := tmp_path / "data.csv").write_text("# about x\n" * 300 + "x,y\n" + body())
    close(fitline.fit("y ~ x", path).estimates, LINE)


@pytest.mark.parametrize("pattern", ["{},{}\n", " {}   {}\n", "{};{}\n", "{}\t{}\n"])
def test_no_header(save, pattern):
    path = save(body(pattern).replace(".", "," if ";" in pattern else "."))
    with pytest.raises(fitline.DataError, match=r"names=.*V1 and V2"):
        fitline.fit("y ~ x", path)
    close(fitline.fit("V2 ~ V1", path).estimates, LINE)
    close(fitline.fit("y ~ .", File(path, names=["x", "y"])).estimates, LINE)
    with pytest.raises(fitline.OptionError, match="has 2 columns"):
        fitline.fit("y ~ x", File(path, names="x,y,z"))


@pytest.mark.parametrize(
    "below",
    [
        "x,y\n9,1\n",
        "\nBy year\nx,y\n9,1\n",
        ",\nBy year,\nx,y\n9,1\n",
        "\na,b,c\n1,2,3\n",
        "dose,effect\n9,1\n",
        "\n# x,y\n9,1\n",
        "\nx,y,z,w\n" + "1,2,3,4\n" * 9,
    ],
)
def test_a_second_table(save, below):
    path = save("x,y\n" + body() + below)
    with pytest.raises(fitline.DataError, match=r"second table.*line \d+.*rows=6") as caught:
        fitline.fit("y ~ x", path)
    assert "missing=" not in str(caught.value)
    close(fitline.fit("y ~ x", File(path, rows=6)).estimates, LINE)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        ("n,x,y\n" + body("a,{},{}\n") + "North Ea", "line 8 has 1.*truncated"),
        ("n,x,y\n" + body("a,{},{}\n") + "North East,7,tbc\n", '"tbc".*line 8'),
        ('x,y\n1,2\n# moved, "far\n' + body() + '# back"\n7,8\n', "line 3.*quote"),
        ("# Columns: x y\n" + body("{} {} 7\n"), "header is missing"),
        ("x,y\ninf,inf\n" + body(), "finite.*line 2"),
        ("x,y\n<5,<5\n" + body(), '"<5".*line 2'),
        ("x,y\n" + body() + "n.d.,n.d.\n7,14\n", "missing="),
        ('x,y,n\n1,2,"a\n' + body("{},{},b\n") + '7,8,"c"\n', "line 2.*quote"),
    ],
    ids=lambda value: repr(value)[-30:],
)
def test_a_faulty_row_is_not_taken_for_a_note(save, text, pattern):
    with pytest.raises(fitline.DataError, match=pattern):
        fitline.fit("y ~ x", save(text))


def test_a_sheet_has_the_same_layouts(tmp_path):
    def sheet(*rows):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    model = fitline.fit("y ~ x", sheet(["x", "y"], ["mg", "mV"], *ROWS, [], ["Source: us"]))
    close(model.estimates, LINE)
    assert "row 2" in model.notes[0]
    assert "row 10" in model.notes[0]
    close(fitline.fit("V2 ~ V1", sheet(*ROWS)).estimates, LINE)
    path = sheet(["x", "y"], *ROWS, [], ["x", "y"], [9, 1])
    with pytest.raises(fitline.DataError, match="rows=6"):
        fitline.fit("y ~ x", path)
    close(fitline.fit("y ~ x", File(path, rows=6)).estimates, LINE)
    with pytest.raises(fitline.DataError, match=r"no stored value.*row 8"):
        fitline.fit("y ~ x", sheet(["x", "y"], *ROWS, [7, "=2*A8"]))
    close(fitline.fit("y ~ x", sheet(["x", "y", "z"], *([*row, "=1+1"] for row in ROWS))).estimates, LINE)


@pytest.mark.parametrize(
    ("cells", "days"),
    [
        (["19700102T120000", "19700301T000000"], [1.5, 59]),
        (["1970Q1", "1970-Q2", "Q3 1970", "1970 q4"], [0, 90, 181, 273]),
        (["1970M02", "1970m3"], [31, 59]),
    ],
)
def test_periods_are_dates(save, cells, days):
    path = save("y,x\n" + body(rows=zip(days, cells)))
    close(fitline.fit("y ~ x", path).estimates, [0, 1], atol=1e-12)
    assert fitline.fit("y ~ 0 + C(x)", path).names == [f"C(x)[{cell}]" for cell in sorted(cells)]


def test_a_month_and_a_number_is_ambiguous(save):
    path = save("y,x\n0,Jan-70\n31,Feb-70\n59,Mar-70\n")
    with pytest.raises(fitline.DataError, match=r'ambiguous.*Jan-70.*line 2.*"%b-%y"'):
        fitline.fit("y ~ x", path)
    close(fitline.fit("y ~ x", File(path, date_format="%b-%y")).estimates, [0, 1], atol=1e-12)


def test_a_bare_na_among_quoted_text_is_missing(save):
    as_r_writes = fitline.fit("y ~ g", save('"y","g"\n1,"a"\n2,NA\n3,"NA"\n4,"b"\n'))
    assert (as_r_writes.n, as_r_writes.names) == (3, ["Intercept", "g[T.a]", "g[T.b]"])
    assert fitline.fit("y ~ g", save('y,g\n1,"a, b"\n2,NA\n4,DE\n')).n == 3
    assert fitline.fit("y ~ g", save("y,g,town\n" + '1,NA,"a, b"\n' * 120 + "2,EU,c\n")).n == 121


@pytest.mark.parametrize(
    ("others", "code", "is_noted"),
    [
        ([2.5, 8.5, 4.5], -200, True),
        ([650, 2000, 900], -200, True),
        ([-3.5, 2, 1], -999.9, True),
        ([18, 64, 40], 999, True),
        ([18, 64, 95], 99, False),
        ([0, 1, 1], -1, False),
        ([0, 10, 10], -10, False),
        ([4.99, 5.99, 5.49], 9.99, False),
        ([-20.5, 35, 12], -99.9, True),
        ([3.5, 49, 20], 1e30, True),
        ([-40, -12, 30], -45, False),
    ],
)
@pytest.mark.parametrize("repeats", [3, 3000])
def test_a_code_far_outside_its_column_is_named(tmp_path, others, code, is_noted, repeats):
    x = [*others, code] * repeats
    frame = {"x": x, "y": np.sin(range(len(x)))}
    (path := tmp_path / "data.csv").write_text("x,y\n" + body(rows=zip(x, frame["y"])))
    for data in (frame, path):
        found = [
            f"x is {code:g} in {repeats:,} rows" in note and f'missing="{code:g}"' in note
            for note in fitline.fit("y ~ x", data).notes
        ]
        assert found == [True] * is_noted
        assert not fitline.fit("y ~ x", data, where=f"abs(x - {code}) > 0").notes[1:]
    assert "far outside" not in str(fitline.fit("y ~ x", File(path, missing=str(code))).notes)


def test_a_number_as_a_name_is_told_to_take_backticks():
    for formula in ("2020 ~ x", "y ~ 2020"):
        with pytest.raises(fitline.FormulaError, match="`2020`"):
            fitline.fit(formula, {"x": [1], "y": [1], "2020": [1]})


def test_names_and_rows_on_the_command_line(tmp_path):
    (path := tmp_path / "data.txt").write_text(body() + "9,1\n")
    assert "6 rows used" in command("fit", "y ~ x", path, "--names", "x,y", "--rows", "6").stdout


@given(st.lists(st.sampled_from(["a", '"b"', '""', '"c,\n""d"', ""]), min_size=1).map(",".join), st.integers(0, 9))
def test_both_ways_of_finding_quotes_agree(text, cut):
    text = text.encode()[: len(text) - cut % len(text or " ")]
    quick = lines.Quotes.of(text, ",")
    slow = lines.Quotes.one_by_one(text, ",", [at for at, byte in enumerate(text) if byte == ord('"')])
    offsets = np.array([at for at, byte in enumerate(text) if byte != ord('"')], int)
    assert quick.are_plain
    assert quick.outside(offsets).tolist() == slow.outside(offsets).tolist()


def test_neighbouring_codes_do_not_hide_each_other():
    for codes in ([998, 999], [-9, -8, -7]):
        x = [*range(50), *codes, *codes]
        assert "0 to 49" in fitline.fit("y ~ x", {"x": x, "y": np.sin(x)}).notes[0]


def test_rows_may_change_how_they_end_at_any_line(save):
    for first, later in (("{},{}\n", "{},{},\n"), ("{},{},,\r\n", "{},{}\r\n")):
        close(fitline.fit("y ~ x", save("x,y\n" + body(first) * 30 + body(later))).estimates, LINE)


def test_leading_rows_with_gaps_and_one_column_of_decimal_commas(save):
    path = save(body("{},{},,\n", ROWS[:2]) + body("{},{},7,7\n", ROWS[2:]))
    close(fitline.fit("y ~ x", File(path, names="x,y,a,b")).estimates, LINE)
    close(fitline.fit("y ~ 1", save("y\n3,5\n5,25\n")).estimates, [4.375])


def test_predicting_names_the_lines_left_out(save, tmp_path):
    path = save("x,y\nmg,mV\n" + body())
    fitline.fit("y ~ x", path).save(tmp_path / "model.json")
    assert "line 2" in command("predict", tmp_path / "model.json", path).stderr
