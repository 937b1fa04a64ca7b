"""ANOVA by the model's own errors, and hypotheses about whole terms, against statsmodels."""

import pytest
import statsmodels.formula.api as smf
from helpers import DATA, close
from statsmodels.stats.anova import anova_lm

import fitline


def test_it_agrees_with_the_summary_and_names_its_errors():
    model = fitline.fit("y ~ g", DATA / "misleading" / "robust_anova.csv", se="hc3")
    for kind in (2, 3):
        table = model.anova(kind)
        close(table["f"][0], 0.404045, 2e-6)
        close(table["p"][0], model.f_p)
        assert "HC3" in str(table)
    assert "classical" in str(model.anova(kind=1))


@pytest.mark.parametrize("se", ["classical", "hc3"])
@pytest.mark.parametrize("kind", [2, 3])
@pytest.mark.parametrize("right", ["g + x", "g*h", "x*g + h", "h*g*x", "g*h + x*z"])
def test_types_ii_and_iii(frame, right, kind, se):
    table = fitline.fit(f"y ~ {right}", frame, se=se).anova(kind)
    summed = right.replace("g", "C(g, Sum)").replace("h", "C(h, Sum)")
    theirs = anova_lm(smf.ols(f"y ~ {summed}", frame).fit(), typ=kind, robust=None if se == "classical" else se)
    theirs.index = [frozenset(name.replace("C(", "").replace(", Sum)", "").split(":")) for name in theirs.index]
    expected = theirs.loc[[frozenset(term.split(":")) for term in table["term"][:-1]]]
    close(table["f"][:-1], expected["F"], 1e-8)
    close(table["df"][:-1], expected["df"])


def test_clustered_tests_have_the_clusters_degrees_of_freedom(frame):
    model = fitline.fit("y ~ x + g", frame, se=fitline.Cluster("year"))
    close(model.anova()["p"][:2], [model.coefficients()["p"][1], model.test("g").p])


def test_type_iii_tests_what_an_empty_cell_leaves_determined(frame):
    model = fitline.fit("y ~ g*h + x", frame[(frame.g != "b") | (frame.h != "q")])
    table = model.anova(kind=3)
    assert table["df"][:-1].tolist() == [2, 1, 1, 5]
    close(table["f"][2:4], model.anova()["f"][2:4])


@pytest.mark.parametrize("se", ["hc3", fitline.Cluster("firm")], ids=str)
def test_compare_tests_by_the_errors_given(frame, se):
    table = fitline.compare(["y ~ x + g", "y ~ g + h + poly(x, 3, raw=True)"], frame, se=se)
    test = fitline.fit("y ~ x + g + h + x^2 + x^3", frame, se=se).test("h, x^2, x^3")
    close([table["f"][1], table["p"][1]], [test.statistic, test.p])


@pytest.mark.parametrize(
    ("hypothesis", "spelled_out"),
    [
        ("z:x = 0", "x:z = 0"),
        ("g[T.b]:x = 1", "x:g[T.b] = 1"),
        ("g", "g[T.b] = 0, g[T.c] = 0, g[T.d] = 0"),
        ("g = 0, z", "g[T.b], g[T.c], g[T.d], z"),
        ("f = 0", "C(f)[T.2], C(f)[T.3]"),
        ("g:x = C(f) = 0", "x:g[T.b], x:g[T.c], x:g[T.d], C(f)[T.2], C(f)[T.3]"),
        ("poly(w, 2)", "poly(w, 2)[1], poly(w, 2)[2]"),
    ],
)
def test_a_term_stands_for_its_coefficients_in_any_order(frame, hypothesis, spelled_out):
    model = fitline.fit("y ~ x*z + x*g + C(f) + poly(w, 2)", frame)
    found, expected = model.test(hypothesis), model.test(spelled_out)
    assert found.df == expected.df
    close(found.statistic, expected.statistic)
    assert model.coef["z:x"] == model.coef["x:z"]


def test_a_category_cannot_be_added_to_a_term(frame):
    with pytest.raises(fitline.FormulaError, match="several coefficients"):
        fitline.fit("y ~ x + g", frame).test("g = x")


def test_influence_needs_the_fitted_rows(frame):
    model = fitline.fit("y ~ x + g", frame[:200])
    assert len(model.influence(frame[:200][::-1])) == 200
    moved = frame[:200].assign(x=lambda rows: 2 * rows.x, y=lambda rows: rows.y + model.coef["x"] * rows.x / 2)
    for rows in (frame, frame[200:], moved):
        with pytest.raises(fitline.DataError, match="rows that the model was fitted to"):
            model.influence(rows)
