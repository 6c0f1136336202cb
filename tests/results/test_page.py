"""The HTML page, and the settings and caveats that results carry."""

import base64
import pickle
import sys
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from matplotlib.figure import Figure
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import skasv
from skasv import Explanation, GlobalExplanation, plot, report
from skasv._results import versions_of

NAMES = ["<script>alert(1)</script>", '$5 "to" $10', "年齢 &amp;"]
NOTES = {"settings": {"<i>sampler": "<b>own"}, "caveats": ["Leaves out <u>bias."]}


def local(n_rows=2, targets=None):
    values = np.random.default_rng(0).normal(size=(n_rows, 3, *np.shape(targets)))
    total, cells = values.sum(axis=1), np.full((n_rows, 3), "<img src=x>\x01", dtype=object)
    return Explanation(values, values**2, 0 * total, total, NAMES, None, cells, targets, **NOTES)


def overall():
    return GlobalExplanation(np.ones(3), np.full(3, 0.125), NAMES, 0, 3, "<em>gain", **NOTES)


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.text, self.pictures = set(), "", []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if tag == "img":
            kind, picture = dict(attributes)["src"].split(",")
            assert kind == "data:image/svg+xml;base64"
            self.pictures.append(ElementTree.fromstring(base64.b64decode(picture)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("result", "n_pictures"),
    [(local(), 4), (local(1, np.array(["<s>", "b"])), 1), (overall(), 2)],
    ids=["rows", "classes", "global"],
)
def test_page_is_one_file_in_which_text_stays_text(result, n_pictures, tmp_path):
    before = dict(mpl.rcParams), plt.get_fignums()
    assert result.to_html(tmp_path / "page.html") is None
    assert (dict(mpl.rcParams), plt.get_fignums()) == before
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = Parsed(text)
    assert "://" not in text
    assert not page.tags & {"script", "link", "a", "i", "b", "u", "s", "em"}
    assert all(part in page.text for part in [*NAMES, "<i>sampler", "<b>own", *NOTES["caveats"]])
    assert len(page.pictures) == n_pictures
    for picture in page.pictures:
        assert all(name in "".join(picture.itertext()) for name in NAMES)


def test_page_without_matplotlib_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    page = Parsed(local(500).to_html())
    assert not page.pictures
    assert "skasv[plot]" in page.text
    assert "The first 200 of 500 rows." in page.text


def test_page_of_no_rows_and_a_wrong_path():
    assert "0 rows" in local(0).to_html()
    with pytest.raises(TypeError, match="file name"):
        overall().to_html(3)


@pytest.mark.parametrize("result", [local(), overall()], ids=["local", "global"])
def test_printed_results_give_their_settings_and_caveats(result):
    assert repr(result).endswith("Leaves out <u>bias.\nSettings: <i>sampler: <b>own")
    assert "Leaves out &lt;u&gt;bias." in result._repr_html_()


def test_global_result_shows_the_uncertainty_once_it_is_known():
    known = replace(overall(), uncertainty=np.full(3, 0.75))
    assert "+1.00 ± 0.12" in repr(overall()) and "sampling noise only" in repr(overall())
    assert "+1.00 ± 0.75" in repr(known) and "sampling noise only" not in repr(known)
    assert list(known.to_frame().iloc[0].items())[1:] == [
        ("std_error", 0.125),
        ("uncertainty", 0.75),
    ]


def test_global_result_names_its_two_ends():
    assert "0.00 with no features, 3.00 with all" in repr(overall())
    assert "0.00 before, 3.00 after" in repr(replace(overall(), end_labels=("before", "after")))


def test_results_stored_without_the_newer_fields_still_print():
    result = local()
    for name in ("uncertainty", "settings", "caveats", "n_omitted"):
        del vars(result)[name]
    loaded = pickle.loads(pickle.dumps(result))
    assert (loaded.settings, loaded.caveats) == ({}, [])
    assert "sampling noise only" in repr(loaded[0])


def test_report_joins_results_under_a_title_and_notes(tmp_path):
    path, notes = tmp_path / "report.html", ["<script>Seen by R&D", "Second."]
    assert report(path, local(1), {"<i>Drift": local(0)}, title="<b>Q3", notes=notes) is None
    text = path.read_text(encoding="utf-8")
    page = Parsed(text)
    assert text.count("<h1>") == 1 and text.count("<section") == 2 and len(page.pictures) == 1
    assert not page.tags & {"script", "link", "i", "b", "u"}
    assert all(part in page.text for part in ["<b>Q3", *notes, "<i>Drift", skasv.__version__])
    assert page.text.index("1 row") < page.text.index("0 rows")


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_report_takes_frames_whose_text_stays_text(convert):
    frame = convert({"<i>name": NAMES, "amount": [1.5, None, 1234567.0]})
    page = Parsed(report(None, {"<b>People": frame}))
    assert not page.tags & {"script", "i", "b"}
    assert all(part in page.text for part in [*NAMES, "<i>name", "<b>People", "missing", "1234567"])


def test_report_rounds_a_results_frames_by_their_errors_and_keeps_their_labels():
    result = replace(overall(), values=np.full(3, 1.23456), uncertainty=np.full(3, 0.0345))
    assert f"{NAMES[1]}1.2350.120.035" in Parsed(report(None, result.to_frame())).text
    reasons = local(3).top(1)
    assert Parsed(report(None, reasons)).text.count("<img src=x>") == len(reasons) > 0


def test_report_takes_any_pandas_labels_and_says_what_it_leaves_out():
    columns = pd.MultiIndex.from_tuples([("a", "x"), ("a", "x")])
    frame = pd.DataFrame(0, pd.MultiIndex.from_product([["p", "q"], range(600)]), columns)
    text = Parsed(report(None, frame, pd.Series([7], ["seven"], name="n"))).text
    assert all(part in text for part in ["a xa x", "p599", "first 1,000 of 1,200 rows", "seven7"])


def test_report_takes_figures_and_axes_and_leaves_them_as_they_were():
    own = Figure((3, 2))
    own.subfigures(1, 2)[0].subplots().set_title("<script>mine")
    ours = plot.bar(overall(), ax=Figure().subplots())
    page = Parsed(report(None, own, {"Bars": ours}, own.axes[0]))
    assert "script" not in page.tags
    texts = ["".join(picture.itertext()) for picture in page.pictures]
    assert "<script>mine" in texts[0] and NAMES[1] in texts[1] and texts[2] == texts[0]
    assert list(own.get_size_inches()) == [3, 2]


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ([local()], {}, TypeError, "file name"),
        ([None], {}, ValueError, "at least one result"),
        ([None, [local()]], {}, TypeError, r"\*results"),
        ([None, local()], {"notes": [3]}, TypeError, "notes must"),
    ],
)
def test_report_refuses_wrong_input(arguments, options, error, message):
    with pytest.raises(error, match=message):
        report(*arguments, **options)


def test_versions_name_the_library_inside_a_wrapper():
    lightgbm = pytest.importorskip("lightgbm")
    own = f"skasv {skasv.__version__}"
    assert versions_of(lambda X: X) == own
    model = make_pipeline(StandardScaler(), lightgbm.LGBMRegressor())
    expected = f"{own}, scikit-learn {sklearn.__version__}, lightgbm {lightgbm.__version__}"
    assert versions_of(model) == versions_of(model.fit) == expected


@pytest.mark.parametrize("length", range(1, 9))
def test_a_long_ordering_is_printed_with_whole_names(length):
    names = [f"{'n' * length}, number {k}" for k in range(30)]
    result = replace(overall(), settings={"causal_ordering": repr(names)})
    printed = " ".join(repr(result).split()).partition("causal_ordering: ")[2]
    assert printed in [f"{repr(names[:k])[:-1]} (and more)" for k in range(4, 10)]
