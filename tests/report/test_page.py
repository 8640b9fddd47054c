import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

from autostack.formatting import span
from autostack.nesting.independence import OtherEstimate
from autostack.report import predictions, wording
from autostack.report.chart import Axis, Chart
from autostack.report.page import complete, contributions, is_complete, notebook_html, render
from autostack.search.records import Comparison
from autostack.settings import PromotedTrial
from autostack.validation.metrics import METRICS

MARKUP = '"><img src=x><!--later:run-->{{7*7}}'


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def completed(result):
    members = [result.members[name] for name in result.shares]
    problem, stack = result.setup.problem, result.winner.candidate
    return complete(render(result), "0123abcd", problem, stack, members, result.model, max)


def sample_of(result):
    return predictions.Sample.of(result.setup.problem, result.predictions)


@pytest.mark.parametrize(
    ("classes", "settings", "plot"),
    [
        (2, {}, "ROC curve"),
        (2, {"metric": lambda y_true, y_pred: np.mean(y_true == y_pred)}, "Confusion"),
        (14, {}, "(all others)"),
        (0, {"order": np.arange(300), "weight": np.arange(300) % 3}, "Residuals"),
    ],
)
def test_every_task_gets_a_whole_page_that_stands_alone(search, table, classes, settings, plot):
    X, signal = table
    y = pd.qcut(signal, classes).astype(str) if classes else signal
    result = search(X, y, **settings)
    html = completed(result)
    page = Page(html)
    assert plot in page.text
    assert f"95% interval {span(result.estimate.interval)}" in page.text
    assert not is_complete(render(result))
    assert is_complete(html)
    assert not {"script", "link", "img", "iframe"} & page.tags
    assert not [value for _, value in page.attributes if re.search(r"//|nan|inf\b", value)]


def test_names_and_labels_stay_text(search, table):
    X, signal = table
    y = pd.Series(np.where(signal > 0, "<img>", "b" + MARKUP), name=MARKUP + "y")
    result = search(X.assign(**{MARKUP: y}), y, name=MARKUP)
    for html in render(result), completed(result), notebook_html(result):
        page = Page(html)
        assert "img" not in page.tags
        assert f"Warning. Column {MARKUP!r} alone predicts" in page.text


def with_two_members(result):
    """Pretend that the winner had the members one, two and idle, and that the model kept two."""
    fitted = result.members[next(iter(result.shares))]
    weights = {"one": 0.11, "two": 0.22, "idle": 0.67}
    members = tuple(replace(fitted.member, name=name) for name in weights)
    stack = replace(result.winner.candidate, members=members)
    trial = replace(result.winner, candidate=stack, weights=weights)
    nested, shares = dict.fromkeys(weights, fitted), {"one": 0.37, "two": 0.63}
    return replace(result, winner=trial, trials=[trial], members=nested, shares=shares)


def test_the_page_has_the_delivered_models_shares_and_names_what_it_dropped(binary):
    text = Page(render(with_two_members(binary))).text.partition("The model")[2]
    assert re.findall(r"\d+%", text) == ["63%", "37%"] * 2
    assert "also had idle, which the model dropped" in text


@pytest.mark.parametrize(("metric", "own"), [("roc_auc", 0.85), ("log_loss", 0.55)])
def test_the_gain_is_the_difference_of_the_scores_beside_it(binary, metric, own):
    versus = Comparison(0.7, 0.15, (0.1, 0.2))
    estimate = replace(binary.estimate, versus_single=versus, versus_average=versus)
    setup = replace(binary.setup, problem=replace(binary.setup.problem, metric=METRICS[metric]))
    changed = replace(binary, setup=setup, estimate=estimate, best_single=("one", 0.123))
    text = Page(render(with_two_members(changed))).text
    figures = re.findall(r"0\.\d{4}", text.partition("Did stacking help?")[2])
    assert list(map(float, figures[:3])) == [own, 0.7, 0.15]
    assert "0.123" not in text


def test_a_lone_member_is_not_compared_with_itself(binary):
    name = next(iter(binary.shares))
    text = Page(render(replace(binary, shares={name: 1.0}))).text
    assert f"one member, {name}, alone" in text
    assert "best single member" not in text


def test_the_other_estimates_stand_beside_the_first(binary):
    others = [
        OtherEstimate("patient id", "group", 0.6, 0.9),
        OtherEstimate("day", "order", 0.7, 0.9),
    ]
    for write in render, notebook_html:
        text = Page(write(replace(binary, other_estimates=others))).text
        for words in "rows like these", "new values of patient id", "--group 'patient id'", "0.70":
            assert words in text


def test_a_promoted_trial_is_named_and_no_search_is_shown(binary):
    options = replace(binary.setup.options, promoted_trial=PromotedTrial(5, "feedbeef"))
    setup = replace(binary.setup, derived_from="0123abcd", options=options)
    text = Page(render(replace(binary, setup=setup))).text
    assert "is trial 5 of run 0123abcd" in text
    assert "Leaderboard" not in text


def test_a_quantile_search_shows_what_its_quantiles_and_intervals_cover(search, table):
    X, signal = table
    result = search(X, 1e4 * (signal + 5), quantiles=(0.1, 0.5, 0.9))
    text = Page(completed(result)).text
    below = (result.setup.problem.data.y <= result.predictions[:, 2]).mean()
    assert f"0.9{below:.1%}" in text
    assert f"90%{result.model.uncertainty_.coverage[2].covered:.1%}" in text
    assert "e+0" not in text


def test_the_notebook_styles_only_its_own_output(binary):
    sheet = re.search(r"<style>/\*.*?\*/(.*)</style>", notebook_html(binary), re.DOTALL)[1]
    sheet = re.sub(r"/\*.*?\*/|@media.*?{", "", sheet)
    selectors = [one.strip() for rule in re.findall(r"([^{}]+){", sheet) for one in rule.split(",")]
    assert len(selectors) > 10
    assert all(selector.startswith(".autostack") for selector in selectors)


def test_the_drawn_roc_curve_has_the_area_of_the_predictions(binary):
    chart = predictions.charts(sample_of(binary))[0]
    x, y = np.array([p.split() for p in chart.paths[-1][1][1:].split("L")], float).T
    area = np.trapezoid(1 - (y - Chart.top) / Chart.height, (x - Chart.left) / Chart.width)
    problem = binary.setup.problem
    positive = problem.task.positive
    expected = roc_auc_score(problem.data.y == positive, binary.predictions[:, positive])
    assert area == pytest.approx(expected, abs=0.002)


def test_confusion_uses_the_saved_threshold(binary):
    classes, y = binary.model.classes_, binary.setup.problem.data.y
    expected = confusion_matrix(classes[y], binary.model.decide(binary.predictions))
    assert binary.model.threshold != 0.5
    table = predictions.confusion(sample_of(binary), binary.model.threshold)
    assert table.values == expected.tolist()
    assert f"probability of {binary.model.threshold:g} up" in render(binary)


def test_a_sampled_page_says_so(binary, monkeypatch):
    monkeypatch.setattr(predictions, "MAX_CELLS", 400)
    monkeypatch.setattr(predictions, "MIN_ROWS", 50)
    assert "100 rows, drawn at random from 300" in render(binary)


def test_importance_is_the_delivered_models_own(binary):
    text = Page(completed(binary)).text
    shown = re.search(r"Moves it by\s+(\w+)\s+([\d.]+)", text)
    importance = binary.model.feature_importance()
    assert shown[1] == importance.index[0]
    assert float(shown[2]) == pytest.approx(importance.iloc[0], rel=0.01)


def test_a_member_that_knows_nothing_adds_less_than_a_good_one(binary):
    good = max(binary.members.values(), key=lambda fitted: fitted.score)
    shuffled = good.views[:, np.random.default_rng(0).permutation(300)]
    blind = replace(good, member=replace(good.member, name="blind"), views=shuffled)
    candidate = replace(binary.winner.candidate, members=(blind.member, good.member))
    problem = replace(binary.setup.problem, metric=METRICS["log_loss"])
    first, last = contributions(problem, candidate, [blind, good], max)
    assert (first.name, last.name) == (good.member.name, "blind")
    assert first.low > 0 > last.value


@pytest.mark.parametrize(
    ("interval", "verdict"),
    [((0.01, 0.03), "better"), ((-0.01, 0.03), "no clear difference"), ((-0.03, -0.01), "worse")],
)
def test_only_an_interval_that_excludes_zero_gets_a_verdict(interval, verdict):
    assert wording.verdict(interval) == verdict


@pytest.mark.parametrize("values", [[0, 0], [1, 1], [0.9181, 0.9183], [-3e-9, 2e-8], [2e4, 3e7]])
def test_an_axis_holds_its_values_and_has_distinct_ticks(values):
    axis = Axis.around("", values)
    assert ((axis.share(values) > 0) & (axis.share(values) < 1)).all()
    assert 2 <= len(axis.ticks()) == len({words for _, words in axis.ticks()}) <= 7
