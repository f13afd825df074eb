import pandas as pd
import pytest

from counterflow.errors import InvalidDataError

MONTHS = pd.period_range("2016-08", periods=8, freq="M")
FORMS = ["%b-%Y", "%b-%y", "%B %Y", "%b%y", "%b. '%y", "%Y %b", "%y-%b", "%B %d, %Y"]
FORMS += ["%Y-%m", "%m/%Y", "%YM%m", "%YQ%q", "Q%q %Y", "%Y-Q%q", "%qQ%y"]


MOMENTS = pd.date_range("2019-10-03 08:15:42", periods=12, freq="977h", unit="s")
SECONDS = MOMENTS.astype("int64")
SERIALS = (MOMENTS - pd.Timestamp("1899-12-30")).days


def role_of(load, cells, name="when", **options):
    table = pd.DataFrame({name: list(cells) * 4}).assign(size=lambda t: t.index / 3, label="p")
    table.loc[::2, "label"] = "q"
    return load(table.to_csv(index=False), **options).columns[name]


@pytest.mark.parametrize("form", FORMS)
def test_months_and_quarters_of_a_year_are_dates(load, form):
    assert role_of(load, [*MONTHS.strftime(form), "", "unknown"]) == "unused: dates"


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        (["Sept 2019", "SEPT 2020", "june 2020"], "unused: dates"),
        (["3/2019", "11/2019"], "unused: dates"),
        (["January", "May", "Dec"], "categorical"),
        (["Gen 10", "Gen 11", "Set 12"], "categorical"),
        (["Q1", "Q2", "Q3"], "categorical"),
        (["1-3", "4-6", "7-12", "10-11"], "categorical"),
        (["1-2000", "1-2000", "2001-5000"], "categorical"),
        (["10-Jan", "Nov-50", "51-200", "201-500"], "categorical"),
        (["Marketing 2017", "Octane 95", "Decking 2018"], "categorical"),
        (["18 bis 25", "26 bis 35", "12 pack 330"], "categorical"),
        (["2017,01", "1999,5", "2004,12"], "continuous"),
    ],
)
def test_only_a_month_with_its_year_is_a_date(load, cells, role):
    assert role_of(load, cells) == role


@pytest.mark.parametrize(
    "form",
    [
        *("%Y%m%d", "%Y%m", "%d%m%Y", "%Y%m%d%H%M%S", "%Y%m%dT%H%M%SZ", "%d%b%Y", "%d-%b-%y", "%G-W%V"),
        *(
            "%A, %B %d, %Y",
            "%a, %d %b %Y %H:%M:%S GMT",
            "%a %b %d %H:%M:%S +0000 %Y",
            "%b %d, %Y at %I:%M %p",
        ),
        *("%dth of %B %Y", "%m/%d/%Y, %I:%M %p", "%d. %m. %Y", "%Y年%m月%d日", "%Y-%b-%d"),
    ],
)
def test_days_in_any_usual_spelling_are_dates(load, form):
    assert role_of(load, [moment.strftime(form) for moment in MOMENTS.to_pydatetime()]) == "unused: dates"


@pytest.mark.parametrize(
    "cells",
    [
        ["3. März 2021", "Montag, 4. Oktober 2021", "24. Dez. 2020"],
        ["1er février 2020", "12 août 2021", "déc.-21"],
        ["4 de junio de 2020", "9 de enero de 2021", "30 dic 2021"],
        ["4 czerwca 2020", "9 maja 2021"],
    ],
)
def test_months_are_known_in_other_languages(load, cells):
    assert role_of(load, cells) == "unused: dates"


@pytest.mark.parametrize("counts", [SECONDS, SECONDS * 1000, SECONDS * 10**9, SECONDS + 0.5, SERIALS])
def test_counted_time_is_a_date_by_its_name_and_is_otherwise_asked_about(load, counts):
    assert role_of(load, counts, "created_at") == role_of(load, counts, "salesDate") == "unused: dates"
    with pytest.raises(InvalidDataError, match=r"line 2.*'seen' may be a date.*--ignore.*--numeric"):
        role_of(load, counts, "seen")
    assert role_of(load, counts, "seen", numeric="seen") in ("count", "continuous")
    assert role_of(load, counts, "created_at", keep_columns=True) in ("count", "continuous")


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("salary", SERIALS),
        ("pay", SERIALS * 10 // 100 * 10),
        ("response_time", SERIALS // 2),
        ("candidate", SERIALS // 2),
        *((name, SERIALS // 2) for name in ("updates", "validated_users", "R&D", "paid_to_date")),
        *(
            (name, SERIALS)
            for name in ("population", "postcode", "net pay", "update_count", "rent_per_month")
        ),
        *((name, SECONDS) for name in ("market_cap", "lifetime_value")),
        ("price", 1_012_000 + 1_010_000 * pd.RangeIndex(9)),
        ("people", 20_190_000 + 1_237 * pd.RangeIndex(12)),
        ("start_date", 1990 + 2 * pd.RangeIndex(12)),
    ],
)
def test_measurements_of_the_same_size_are_no_dates(load, name, cells):
    assert role_of(load, cells, name) == "count"


@pytest.mark.parametrize("name", ["price_ts", "last_update", "orderdate", "created", "closed_on", "pay time"])
def test_a_name_that_says_when_outranks_one_that_says_how_much(load, name):
    assert (
        role_of(load, SECONDS, name)
        == role_of(load, MONTHS.strftime("%Y%m"), "sales_month")
        == "unused: dates"
    )


@pytest.mark.parametrize("name", ["loans_issued", "account_opened"])
def test_a_name_that_may_count_events_or_date_them_is_asked_about(load, name):
    with pytest.raises(InvalidDataError, match="may be a date"):
        role_of(load, SERIALS // 2, name)


def test_periods_that_pandas_stores_in_parquet_are_dates(load, tmp_path):
    table = pd.DataFrame({"when": [*MONTHS, None], "size": 1.5, "label": [*"pqpqpqpqp"]})
    table.to_parquet(tmp_path / "nodes.parquet")
    assert load().columns["when"] == "unused: dates"
