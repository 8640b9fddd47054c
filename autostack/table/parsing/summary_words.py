"""The labels of rows that sum up other rows."""

import re

_TOTAL = (
    r"(grand |sub-? ?)?total(s|e|es|t)?|totaal|sum(me|ma|a)?|(ins)?gesamt(summe)?|zwischensumme"
    r"|итого|всего|合计|总计|合計"
)
_AVERAGE = r"average|avg|mean|median|overall|mittelwert|moyenne"
_IS_TOTAL = re.compile(rf"\W*({_TOTAL})\W*", re.IGNORECASE)
_IS_SUMMARY = re.compile(rf"\W*({_TOTAL}|{_AVERAGE})\W*", re.IGNORECASE)
_IS_STATISTIC = re.compile(r"min(imum)?|max(imum)?|std\W*(dev)?|sd|count|n|\d\d%", re.IGNORECASE)
_IS_SUBTOTAL = re.compile(r"((grand |sub-? ?)total|zwischensumme)\W*", re.IGNORECASE)
_MAY_BE = re.compile(rf"\b({_TOTAL}|{_AVERAGE}|all|alle|world|combined)\b", re.IGNORECASE)


def is_total(label: str) -> bool:
    return bool(_IS_TOTAL.fullmatch(label))


def is_summary(label: str) -> bool:
    """Whether the label names a total or an average, and says nothing else."""
    return bool(_IS_SUMMARY.fullmatch(label))


def is_statistic(label: str) -> bool:
    """Whether it is one of the labels that come with a mean, and might be a name elsewhere."""
    return bool(_IS_STATISTIC.fullmatch(label))


def is_subtotal(label: str) -> bool:
    return len(label) < 20 and bool(_IS_SUBTOTAL.fullmatch(label))


def may_be_summary(label: str) -> bool:
    """As "All shops" and "North total" may."""
    return len(label) < 40 and bool(_MAY_BE.search(label))
