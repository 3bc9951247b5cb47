import pytest

from pyspider_like.http.retry import FailedAttempt, RetryPolicy
from pyspider_like.model.reasons import Reason

POLICY = RetryPolicy(3, lambda retried: 2**retried, 60, (Reason.FILE_ERROR,), repeats_posts=False)


@pytest.mark.parametrize(
    ("failed", "retried", "delay"),
    [
        (FailedAttempt(Reason.TLS_ERROR), 0, 1),
        (FailedAttempt(Reason.TIMEOUT), 2, 4),
        (FailedAttempt(Reason.TIMEOUT), 3, None),
        (FailedAttempt(Reason.FILE_ERROR), 0, None),
        (FailedAttempt(Reason.HTTP_4XX, 404), 0, None),
        (FailedAttempt(None, 404), 0, 1),
        (FailedAttempt(Reason.HTTP_5XX, 503, retry_after=30), 0, 30),
        (FailedAttempt(Reason.HTTP_5XX, 503, retry_after=61), 0, None),
        (FailedAttempt(Reason.TIMEOUT, method="POST"), 0, None),
        (FailedAttempt(Reason.CONNECT_ERROR, method="POST"), 0, 1),
        (FailedAttempt(Reason.HTTP_4XX, 429, method="POST"), 0, 1),
    ],
)
def test_whether_and_when(failed, retried, delay):
    assert POLICY.delay(failed, retried) == delay
