"""maketables reads a model through its plug-in attributes."""

import docx
import maketables
import pytest
import statsmodels.formula.api as smf
from helpers import close

import fitline


@pytest.fixture
def table(frame):
    return maketables.ETable(
        [
            fitline.fit("y ~ x + g", frame),
            fitline.fit("y ~ x | firm + g:h", frame, se=fitline.Cluster("firm")),
            fitline.fit("y ~ 1 | firm | x ~ w", frame, se="hc1"),
            fitline.fit("y ~ x", frame, penalty=fitline.Ridge(1)),
        ]
    )


def test_the_coefficients_are_those_of_statsmodels(frame):
    found, truth = fitline.fit("y ~ x + z", frame).__maketables_coef_table__, smf.ols("y ~ x + z", frame).fit()
    assert found.index.tolist() == truth.params.index.tolist()
    close(found[["b", "se", "t", "p"]].T, [truth.params, truth.bse, truth.tvalues, truth.pvalues])
    close(found[["ci95l", "ci95u"]], truth.conf_int())


def test_word(table, frame, tmp_path):
    table.save(type="docx", file_name=str(path := tmp_path / "table.docx"), show=False)
    rows = {row.cells[0].text: [cell.text for cell in row.cells[1:]] for row in docx.Document(path).tables[0].rows}
    truth = smf.ols("y ~ x + g", frame).fit()
    assert rows["x"][0].split() == [f"{truth.params['x']:.3f}***", f"({truth.bse['x']:.3f})"]
    assert rows["x"][3].split()[1] == "(-)" and "*" not in rows["x"][3]
    assert rows["firm"] == ["-", "x", "x", "-"] and rows["g:h"] == ["-", "x", "-", "-"]
    assert rows["Observations"] == ["400"] * 4
    assert rows["S.E. type"] == ["classical", "by: firm (39)", "HC1", "none"]
    assert rows["Instruments"] == ["-", "-", "w", "-"]
    close(float(rows["R²"][0]), truth.rsquared, atol=5e-4)
    assert [cell != "-" for cell in rows["Within R²"]] == [False, True, True, False]
    assert [cell != "-" for cell in rows["First-stage F"]] == [False, False, True, False]


def test_latex_and_html(table):
    assert "firm & - & x & x & -" in table.make(type="tex")
    assert "by: firm (39)" in table.make(type="gt").as_raw_html()
