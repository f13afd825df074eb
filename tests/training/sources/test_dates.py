import pandas as pd
import pytest

MONTHS = pd.period_range("2016-08", periods=8, freq="M")
FORMS = ["%b-%Y", "%b-%y", "%B %Y", "%b%y", "%b. '%y", "%Y %b", "%y-%b", "%B %d, %Y"]
FORMS += ["%Y-%m", "%m/%Y", "%YM%m", "%YQ%q", "Q%q %Y", "%Y-Q%q", "%qQ%y"]


def role_of(load, cells):
    table = pd.DataFrame({"when": list(cells) * 4}).assign(size=lambda t: t.index / 3, label="p")
    table.loc[::2, "label"] = "q"
    return load(table.to_csv(index=False)).columns["when"]


@pytest.mark.parametrize("form", FORMS)
def test_months_and_quarters_of_a_year_are_dates(load, form):
    assert role_of(load, [*MONTHS.strftime(form), "", "unknown"]) == "unused: dates"


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["Sept 2019", "SEPT 2020", "june 2020"], "unused: dates"),
        (["3/2019", "11/2019"], "unused: dates"),
        (["January", "May", "Dec"], "categorical"),
        (["Q1", "Q2", "Q3"], "categorical"),
        (["1-3", "4-6", "7-12", "10-11"], "categorical"),
        (["1-2000", "1-2000", "2001-5000"], "categorical"),
        (["10-Jan", "Nov-50", "51-200", "201-500"], "categorical"),
        (["Marketing 2017", "Octane 95", "Decking 2018"], "categorical"),
        (["2017,01", "1999,5", "2004,12"], "continuous"),
    ],
)
def test_only_a_month_with_its_year_is_a_date(load, cells, role):
    assert role_of(load, cells) == role


def test_periods_that_pandas_stores_in_parquet_are_dates(load, tmp_path):
    table = pd.DataFrame({"when": [*MONTHS, None], "size": 1.5, "label": [*"pqpqpqpqp"]})
    table.to_parquet(tmp_path / "nodes.parquet")
    assert load().columns["when"] == "unused: dates"
