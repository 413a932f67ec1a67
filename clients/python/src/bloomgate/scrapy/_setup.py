"""Finds or creates the filters that a crawl uses."""

import contextlib
import logging
import uuid

from .. import BloomgateError, Client, Conflict, Denied, Info, NotFound
from ._options import Options

logger = logging.getLogger("bloomgate.scrapy")


def is_temporary(options: Options) -> bool:
    return not options.filter_name and not options.job_file


def open_crawl_filter(client: Client, options: Options, spider_name: str) -> Info:
    """The one named in the settings, else the job's, else a new one."""
    job_file = options.job_file
    resumed = job_file.read_text("utf-8") if job_file and job_file.exists() else None
    name = options.filter_name or resumed or f"{options.prefix}{spider_name}/{uuid.uuid4().hex}"
    if name == resumed:
        try:
            return _vetted(client.filter(name).info(), options)
        except NotFound:
            raise BloomgateError(
                f"this job's filter {name!r} is not on the server; check BLOOMGATE_URL, or delete "
                f"{job_file} to go on with an empty filter and fetch pages again") from None
    info = open_filter(client, options, name, options.ttl if is_temporary(options) else None)
    if job_file:
        job_file.parent.mkdir(parents=True, exist_ok=True)
        draft = job_file.with_suffix(".new")
        draft.write_text(name, "utf-8")
        draft.replace(job_file)
    return info


def open_filter(client: Client, options: Options, name: str, ttl: float | None = None) -> Info:
    """Looks before it creates, so that a token of the write role can use an existing filter."""
    try:
        with contextlib.suppress(NotFound):
            return _vetted(client.filter(name).info(), options)
        settings = options.new_filter.copy()
        settings["ttl"] = ttl
        # Another crawler may have been quicker.
        with contextlib.suppress(Conflict):
            client.create(name, settings)
    except Denied as error:
        raise Denied(error.status, error.code, (
            f"cannot open or create the filter {name!r}: {error.detail}. Set BLOOMGATE_TOKEN to an "
            "admin token (and BLOOMGATE_PREFIX to its prefix), or to a write token and "
            "BLOOMGATE_FILTER to a filter that exists")) from None
    return _vetted(client.filter(name).info(), options)


def _vetted(info: Info, options: Options) -> Info:
    name = info["name"]
    if info["fpr"] > options.new_filter["fpr"]:
        raise BloomgateError(
            f"the filter {name!r} may skip the share {info['fpr']:g} of new pages; use another "
            f"filter, or accept that with BLOOMGATE_FPR = {info['fpr']}")
    if info["normalize"] == "text":
        raise BloomgateError(
            f"the filter {name!r} ignores case, so it would skip pages; use one with normalize=url")
    if info["normalize"] == "none":
        logger.warning("The filter %r does not normalise URLs: a page is fetched once for each "
                       "spelling of its address", name)
    return info
