"""From a folder of runs to a DataFrame, or to a page with tables. It needs no PyTorch."""

from rltrace.report.runs import load_results

__all__ = ["load_results"]
