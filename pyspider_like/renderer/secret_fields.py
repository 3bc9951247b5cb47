"""The form fields that a screenshot must cover."""

from contextlib import suppress

from playwright.async_api import Error, Locator, Page

from pyspider_like.model.masking import masker_of
from pyspider_like.model.task import Task


async def fields_with_secrets(page: Page, task: Task) -> list[Locator]:
    """The fields' values are compared here, since a frame must not be told a secret."""
    if not task.secrets:
        return []
    masker, found = masker_of(task.secrets.values), []
    for frame in page.frames:
        fields = frame.locator("input, textarea")
        with suppress(Error):  # the frame has gone
            values = await fields.evaluate_all("fields => fields.map(field => field.value)")
            found += [fields.nth(place) for place, value in enumerate(values) if masker.finds(str(value))]
    return found
