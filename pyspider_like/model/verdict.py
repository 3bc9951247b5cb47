"""Whether a run can be trusted, and the words that say why."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

from pyspider_like.model.errors import INSTALL_A_BROWSER
from pyspider_like.model.measures import FEW, LostField, Measures, lost_fields, thinned_fields
from pyspider_like.model.reasons import Reason
from pyspider_like.model.runs import CallbackPages, Flaw, RunCheck, Stage, Trigger, Verdict
from pyspider_like.model.task import DOWNLOADED
from pyspider_like.model.wording import counted, some_of

_MOST_NAMED = 4
_ENOUGH_SO_FAR = 20  # pages or records, to call a run broken before its end
_RENDERING_PROBLEMS = {
    Reason.ACTION_LIMIT: (
        "Scrolling or clicking stopped at a limit",
        "Raise the step's limit, or the task's timeout, to read the rest.",
    ),
    Reason.JSON_LIMIT: ("Answers were left out of json_responses", "Raise max_body_size to keep them all."),
    Reason.ROWS_REMOVED: (
        "A list removed its rows as they scrolled away",
        "Crawl the URLs of the list's rows, which are in response.json_responses.",
    ),
    Reason.DATA_UNANSWERED: (
        "A request for data failed or got no answer",
        "The log names the request. If the results do not need it, name what they do need in wait_for, "
        "as the last step if there are actions.",
    ),
}


class ResultFacts(NamedTuple):
    """The result worker's half of a run's facts."""

    now: Measures
    good: Measures | None  # the last good run's
    good_run: int  # its number; 0 for results from before there were runs
    rejected: int = 0
    first_rejection: str = ""
    newly_forbidden: int = 0  # pages that have results, and that robots.txt now forbids
    not_found: int = 0  # by a snapshot or on their own page, and kept because a page failed
    doubtful: int = 0  # not found, and kept because the page above them or their own is now dead or blank
    not_due: int = 0  # not found on their own page, and kept because another was not due
    made_alike: int = 0  # results that differed, and have changed into one and the same
    put_back: int = 0  # archived pages of a good run, in place of the error pages of a broken one


class Judgement(NamedTuple):
    verdict: Verdict
    why: str
    advice: str = ""


class _Problem(NamedTuple):
    text: str
    advice: str = ""
    cause: str = ""


def judge(check: RunCheck, facts: ResultFacts) -> Judgement:
    if grave := list(_grave_problems(check, facts)):
        return _worded(Verdict.BROKEN, grave)
    if lesser := list(_gaps(check, facts)):
        return _worded(Verdict.PARTIAL, lesser)
    return Judgement(Verdict.COMPLETE, " ".join(_remarks(check, facts)))


def leading_cause(check: RunCheck, facts: ResultFacts) -> str:
    """The cause of the first problem that `judge` names."""
    return next((each.cause for each in chain(_grave_problems(check, facts), _gaps(check, facts))), "")


def _grave_problems(check: RunCheck, facts: ResultFacts) -> Iterator[_Problem]:
    yield from _script_problems(check)
    yield from _mass_failures(check, facts)
    for problem in _result_problems(check, facts):
        yield problem._replace(cause=problem.cause or Flaw.LOST_DATA)


def _worded(verdict: Verdict, problems: list[_Problem]) -> Judgement:
    texts = [problem.text for problem in problems[:_MOST_NAMED]]
    if more := len(problems) - len(texts):
        texts.append(f"It has {counted(more, 'more problem')}.")
    advice = " ".join(dict.fromkeys(problem.advice for problem in problems[:_MOST_NAMED] if problem.advice))
    return Judgement(verdict, " ".join([*texts, advice]).rstrip(), advice)


def _script_problems(check: RunCheck) -> Iterator[_Problem]:
    if check.still_broken:
        yield _Problem(check.still_broken)
    for callback, error in check.errors.items():
        advice = f"`project task {check.project} {callback}` shows its log."
        yield _Problem(f"{callback} failed: {error}.", advice, Flaw.CALL_FAILED)
    if check.asked_for_nothing and not check.run.pages:
        refused = (
            f": {counted(check.bad_start_urls, 'URL')} cannot be crawled" if check.bad_start_urls else ""
        )
        yield _Problem(f"on_start asked for no valid page{refused}.", cause=Reason.INVALID_URL)


def _retry_advice(check: RunCheck) -> str:
    name = check.project
    if Reason.NO_BROWSER in check.run.failures:
        return f"It needs a browser: {INSTALL_A_BROWSER}, then `project retry-failed {name}`."
    return f"`project tasks {name} --state failed` lists them, and `project retry-failed {name}` tries them again."


def _mass_failures(check: RunCheck, facts: ResultFacts) -> Iterator[_Problem]:
    least = 1 if check.is_whole else _ENOUGH_SO_FAR
    worked = any(pages.succeeded or pages.not_due for pages in check.callbacks.values())
    for callback, pages in check.callbacks.items():
        standing = pages.failed + pages.failed_before
        for failed, good in ((standing, pages.succeeded + pages.not_due), (pages.failed, pages.succeeded)):
            if failed > good and failed >= least:
                share = f"{failed:,} of {counted(failed + good, 'page')} for {_name(callback)} failed"
                yield _Problem(f"{share}: {pages.error}.", _retry_advice(check), pages.cause)
                break
        else:
            is_fruitless = not worked or (not facts.now.results and _is_all_missing(pages))
            if check.is_whole and is_fruitless and pages.dead + pages.banned:
                yield _none_exists(callback, pages)


def _name(callback: str) -> str:
    return "self.download" if callback == DOWNLOADED else callback


def _is_all_missing(pages: CallbackPages) -> bool:
    return not (pages.succeeded or pages.not_due) and pages.dead + pages.banned >= FEW


def _none_exists(callback: str, pages: CallbackPages) -> _Problem:
    text = f"The callback {_name(callback)!r} had nothing to read: {_missing(pages.dead, pages.banned)}."
    return _Problem(text, cause=_cause_of_missing(pages))


def _cause_of_missing(*pages: CallbackPages) -> str:
    is_banned = sum(each.banned - each.dead for each in pages) > 0
    return Reason.ROBOTS_TXT if is_banned else Flaw.DEAD_LINKS


def _missing(dead: int, banned: int) -> str:
    parts = [
        f"{counted(dead, 'link')} answered 404 or 410" if dead else "",
        f"robots.txt forbids {counted(banned, 'page')}" if banned else "",
    ]
    return ", and ".join(filter(None, parts))


def _result_problems(check: RunCheck, facts: ResultFacts) -> Iterator[_Problem]:
    expect, now = check.config.expect, facts.now
    if facts.rejected > check.results_given and (check.is_whole or facts.rejected >= _ENOUGH_SO_FAR):
        yield _rejections(check, facts)
    if check.is_whole:
        if now.results < (expect.results or 0):
            yield _Problem(
                f"It has {counted(now.results, 'result')}, and expect asks for {expect.results:,}."
            )
        for name, least in expect.fields.items():
            if (rate := now.whole.rate(name)) < least:
                share = f"{int(rate * 1000) / 10:g}% of the results, and expect asks for {least * 100:g}%"
                yield _Problem(f"{name!r} is filled in {share}.")
    if facts.good is not None:
        yield from _losses(check, facts, facts.good)


def _accept_advice(check: RunCheck) -> str:
    return f"If that is right, `project accept {check.project}` makes this run the one to compare with."


def _describe(fields: list[LostField], happened: str, good: Measures) -> str:
    name, after, before = fields[0]
    verb, subject = ("have", repr(name[:40])) if fields[1:] else ("has", "it")
    return (
        f"{some_of([each.name for each in fields])} {verb} {happened}: {subject} is filled in "
        f"{after.filled.get(name, 0):,} of {counted(after.records, 'record')}, "
        f"and was in {before.filled[name]:,} of {before.records:,} {good.origin}."
    )


def thinned_since(check: RunCheck, now: Measures, good: Measures) -> list[LostField]:
    return [each for each in thinned_fields(now, good) if each.name not in check.config.expect.fields]


def _blank_pages(check: RunCheck, good: Measures) -> Iterator[_Problem]:
    for callback, pages in check.callbacks.items():
        is_many = pages.blank * 2 > pages.succeeded or (
            pages.blank >= FEW and pages.blank * 4 > pages.succeeded
        )
        if is_many and callback in good.fruitful and check.config.expect.results is None:
            share = f"{pages.blank:,} of {counted(pages.succeeded, 'page')} for {callback}"
            yield _Problem(f"{share} gave no link and no result, which is new.", cause=Flaw.LOST_DATA)


def _losses(check: RunCheck, facts: ResultFacts, good: Measures) -> Iterator[_Problem]:
    expect, now, advice = check.config.expect, facts.now, _accept_advice(check)
    then = f"in run {facts.good_run}" if facts.good_run else good.origin
    if lost := [each for each in lost_fields(now, good) if each.name not in expect.fields]:
        yield _Problem(_describe(lost, "gone empty or missing", good), advice)
    if facts.made_alike >= FEW and facts.made_alike * 2 > good.results:
        share = f"{facts.made_alike:,} of {counted(good.results, 'result')}"
        yield _Problem(f"{share} differed {then}, and are now one and the same, as error pages are.", advice)
    if not check.is_whole or expect.results is not None:
        return
    found = now.results - facts.doubtful
    if good.is_of_file:
        yield from _losses_beside_file(check, now, good)
        return
    if _has_halved(check, good.results, found):
        yield _Problem(f"The results shrank from {good.results:,} {then} to {found:,}.", advice)
        return
    if all(pages.blank == pages.succeeded for pages in check.callbacks.values()):
        yield from (_Problem(each.text, advice) for each in _blank_pages(check, good))
    for callback, fill in good.stored.items():
        is_silent = (
            callback in check.callbacks and callback in now.stored and now.stored[callback].records <= 0
        )
        if is_silent and fill.records >= FEW:
            yield _Problem(f"{callback} has no results left, and had {fill.records:,} {then}.", advice)


def _has_halved(check: RunCheck, before: int, now: int) -> bool:
    return now * 2 < before and (check.config.snapshot or not now or before - now >= FEW)


def _losses_beside_file(check: RunCheck, now: Measures, good: Measures) -> Iterator[_Problem]:
    """For a run that is compared with its output file. With a data folder it would still have the results of the
    pages that it missed, so shrinking by missed pages only makes it partial."""
    has_missed = check.capped or any(
        pages.failed or pages.on_dead_hosts for pages in check.callbacks.values()
    )
    is_same_crawl = (now.whole.filled.keys() & good.whole.filled.keys()) - {"url"}  # which any table has
    if not now.results:
        yield _Problem(f"It has no results, and there are some {good.origin}.")
    elif is_same_crawl and not has_missed and _has_halved(check, good.results, now.whole.records):
        shrank = f"The results shrank from {good.results:,} {good.origin} to {now.whole.records:,}."
        yield _Problem(f"{shrank} If that is right, delete that file and crawl again.")


def _rejections(check: RunCheck, facts: ResultFacts) -> _Problem:
    share = f"{facts.rejected:,} of {counted(facts.rejected + check.results_given, 'record')}"
    text = (
        f"{share} {'was' if facts.rejected == 1 else 'were'} rejected: {facts.first_rejection.rstrip('.')}."
    )
    return _Problem(text, f"`project rejected {check.project}` lists them.", Flaw.REJECTED)


def _gaps(check: RunCheck, facts: ResultFacts) -> Iterator[_Problem]:
    for callback, pages in check.callbacks.items():
        if failed := pages.failed + pages.failed_before + pages.on_dead_hosts:
            share = f"{failed:,} of {counted(failed + pages.succeeded + pages.not_due, 'page')}"
            yield _Problem(
                f"{share} for {_name(callback)} failed: {pages.error}.", _retry_advice(check), pages.cause
            )
        elif _is_all_missing(pages) and pages.dead >= FEW:
            yield _none_exists(callback, pages)
    if facts.good is not None:
        yield from _blank_pages(check, facts.good)
        if thinned := thinned_since(check, facts.now, facts.good):
            yield _Problem(
                _describe(thinned, "become rare", facts.good), _accept_advice(check), Flaw.LOST_DATA
            )
    if facts.newly_forbidden:
        yield _Problem(
            f"robots.txt now forbids {counted(facts.newly_forbidden, 'page')}, whose results are old.",
            cause=Reason.ROBOTS_TXT,
        )
    if check.has_lost_links:
        yield _Problem(
            "max_pages dropped links before the upgrade.",
            f"`project rerun {check.project}` finds them again.",
            Reason.MAX_PAGES,
        )
    if too_deep := check.run.drops.get(Reason.SITEMAP_TOO_DEEP):
        advice = "Give self.crawl_sitemap an index that is nearer to the pages."
        yield _Problem(
            f"It left out {counted(too_deep, 'sitemap')} nested over five deep.",
            advice,
            Reason.SITEMAP_TOO_DEEP,
        )
    if check.capped:
        advice = "Raise it and start again to go on from there."
        yield _Problem(f"max_pages left {counted(check.capped, 'page')} unfetched.", advice, Reason.MAX_PAGES)
    if missing := check.run.drops.get(Reason.NOT_ARCHIVED):
        advice = "The next crawl fetches the new ones, and a rerun those from before there was an archive."
        yield _Problem(f"The archive lacks {counted(missing, 'page')}.", advice, Reason.NOT_ARCHIVED)
    if check.unfetched:
        yield _Problem(
            f"The last crawl failed to get {counted(check.unfetched, 'page')}.", _retry_advice(check)
        )
    if facts.put_back and check.run.trigger is Trigger.REPROCESS:
        yield _Problem(
            f"It used older copies of {counted(facts.put_back, 'page')} that the last crawl got an error page for.",
            f"`project rerun {check.project}` fetches them again.",
            Flaw.LOST_DATA,
        )
    for reason, (what, advice) in _RENDERING_PROBLEMS.items():
        if affected := check.run.drops.get(reason):
            yield _Problem(f"{what} on {counted(affected, 'page')}.", advice, reason)
    if check.unfinished and check.stage is Stage.END:
        yield _Problem("It still had work to do when the next run began.")
    if check.bad_start_urls:
        yield _Problem(
            f"{counted(check.bad_start_urls, 'start URL')} cannot be crawled.", cause=Reason.INVALID_URL
        )
    if check.dead_start_urls:
        urls = counted(check.dead_start_urls, "start URL")
        advice = f"`project tasks {check.project} --state failed` lists them."
        cause = _cause_of_missing(*check.callbacks.values())
        yield _Problem(f"{urls} answered 404 or 410, or robots.txt forbade it.", advice, cause)
    if facts.rejected:
        yield _rejections(check, facts)
    if facts.not_found:
        advice = "If a page always fails, have the script leave it out."
        yield _Problem(
            f"It keeps {counted(facts.not_found, 'result')} that a missed page may have led to.", advice
        )
    if facts.doubtful and not check.config.snapshot:
        kept = counted(facts.doubtful, "result")
        advice = "They are removed if that page is still blank when it is next read."
        yield _Problem(f"It keeps {kept} that may be on a page which has gone blank.", advice, Flaw.LOST_DATA)
    elif facts.doubtful:
        kept = counted(facts.doubtful, "result")
        advice = f"If they are really gone, `project accept {check.project}` has the next run remove them."
        yield _Problem(
            f"It keeps {kept} whose page, or the page above, is now dead or blank.", advice, Flaw.LOST_DATA
        )


def _remarks(check: RunCheck, facts: ResultFacts) -> Iterator[str]:
    if not check.run.pages:
        yield "No page was due to be fetched."
        if check.run.run > 1:
            yield "So the results are the earlier ones. A rerun fetches them now, and `snapshot` on every run."
        return
    source = " from the archive" if check.run.trigger is Trigger.REPROCESS else ""
    yield f"It read {counted(check.run.pages - check.run.failed, 'page')}{source}."
    everything = check.callbacks.values()
    if missing := _missing(sum(each.dead for each in everything), sum(each.banned for each in everything)):
        yield f"Besides those, {missing}."
    if check.run.drops.get(Reason.MAX_DEPTH):
        yield "Links beyond max_depth were left out."
    if facts.not_due:
        yield f"It keeps {counted(facts.not_due, 'result')} that may have moved to a page which was not due."
    if not facts.now.results:
        yield "It has no results."
