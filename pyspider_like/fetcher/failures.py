"""libcurl's errors, as our reasons."""

import pycurl

from pyspider_like.model.reasons import Reason

_E_PROXY = 97
_REASONS = {
    pycurl.E_URL_MALFORMAT: Reason.INVALID_URL,
    pycurl.E_COULDNT_RESOLVE_HOST: Reason.DNS_ERROR,
    pycurl.E_COULDNT_RESOLVE_PROXY: Reason.PROXY_ERROR,
    _E_PROXY: Reason.PROXY_ERROR,
    pycurl.E_COULDNT_CONNECT: Reason.CONNECT_ERROR,
    pycurl.E_OPERATION_TIMEDOUT: Reason.TIMEOUT,
    pycurl.E_PARTIAL_FILE: Reason.TRUNCATED_BODY,
    pycurl.E_SSL_CONNECT_ERROR: Reason.TLS_ERROR,
    pycurl.E_PEER_FAILED_VERIFICATION: Reason.TLS_ERROR,
    pycurl.E_SSL_CERTPROBLEM: Reason.TLS_ERROR,
    pycurl.E_SSL_CACERT_BADFILE: Reason.TLS_ERROR,
}


def failure_reason(number: int, request_sent: bool, proxied: bool) -> Reason:
    reason = _REASONS.get(number, Reason.NETWORK_ERROR)
    if reason is Reason.TIMEOUT and not request_sent:
        reason = Reason.CONNECT_ERROR
    return Reason.PROXY_ERROR if proxied and reason is Reason.CONNECT_ERROR else reason
