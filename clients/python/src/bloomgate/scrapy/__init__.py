"""Scrapy's duplicate filter on bloomgate: DUPEFILTER_CLASS = "bloomgate.scrapy.DupeFilter"."""

from ._dupefilter import DupeFilter, mark_done
from ._request_key import request_key

__all__ = ["DupeFilter", "mark_done", "request_key"]
