"""How text is split into words."""

import pytest

from autostack.table.columns import Text
from autostack.table.columns.cells import Cells
from autostack.table.columns.spelling import Spelling
from autostack.table.columns.text import split_words
from autostack.table.encoder import TableEncoder


def counts(column, texts):
    return column.count(Cells.of("a", texts, Spelling()))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Late, LATE and broken_2!", ["late", "late", "and", "broken_2"]),
        ("आज का दिन", ["आज", "का", "दिन"]),
        ("ok✅ 5€", ["ok", "✅", "5", "€"]),
        ("很好 good", ["很", "好", "good"]),
        ("มาก", ["ม", "า", "ก"]),
    ],
)
def test_words(text, words):
    assert split_words(text) == words


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("दिन", "दान"),
        ("கல்", "கால்"),
        ("كَتَبَ", "كُتُب"),
        ("ข้าว", "ข่าว"),
        ("✅", "❌"),
        ("★★★", "★☆☆"),
        ("🇩🇪", "🇫🇷"),
        ("↑", "↓"),
        ("C++", "C#"),
    ],
)
@pytest.mark.parametrize("kind", ["text", "category"])
def test_marks_and_symbols_tell_words_apart(one, other, kind):
    colours, things = (
        ["red", "blue", "tan", "grey", "pink", "gold"],
        ["cup", "hat", "box", "pen", "bag", "mug"],
    )
    phrases = [f"{colour} {thing}" for colour in colours for thing in things]
    encoder = TableEncoder({"a": kind}).fit({"a": [*phrases, one, other]})
    words = encoder.transform({"a": [one, other]}).words
    assert (words[0] != words[1]).nnz


def test_inferred_text_keeps_its_symbols():
    notes = [f"parcel {number} was checked by us ✅" for number in range(9)]
    assert TableEncoder().fit({"a": notes}).transform({"a": "✅"}).words.sum() == 1


def test_a_stored_column_splits_words_as_it_did():
    assert (counts(Text(), ["दिन ✅ 5€"]) != counts(Text(), ["द न 5"])).nnz == 0


def test_plain_words_are_counted_alike_with_and_without_symbols():
    texts = ["It's 3.5 km, in Köln (really)", "很好 🙂", "n/a"]
    assert (counts(Text(), texts) != counts(Text(symbols=True), texts)).nnz == 0


@pytest.mark.parametrize(
    ("phrase", "distinct", "repeats", "kind"),
    [
        ("part x{}", 30, 1, "text"),
        ("part x{}", 15, 1, "category"),
        ("part x{}", 60, 5, "category"),
        ("the part x{} came late", 60, 5, "text"),
        ("the part x{} came late", 30, 5, "category"),
        ("the-part-x{}-came-late", 60, 1, "category"),
    ],
)
def test_longer_phrases_may_repeat_more_and_still_be_text(phrase, distinct, repeats, kind):
    cells = [phrase.format(number) for number in range(distinct)] * repeats
    assert TableEncoder().fit({"a": cells}).columns_[0].kind == kind


def test_levels_may_share_words_of_one_character():
    levels = [first + second for first in "红蓝绿黑白黄" for second in "车船马门书灯"]
    assert TableEncoder().fit({"a": levels * 5}).word_sources_ == ("a",)
