"""Quick looks at whether the rows are as independent as the fold plan takes them to be."""

from autostack.nesting.probes.findings import Finding, other_estimates

__all__ = ["Finding", "other_estimates"]
