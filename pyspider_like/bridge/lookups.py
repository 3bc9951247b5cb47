"""Net::DNS."""

import dns.asyncresolver
import dns.exception
import dns.inet
import dns.rdatatype
import dns.resolver
import dns.reversename

from pyspider_like.bridge.attempt import ParserResult, failure, host_in, locate
from pyspider_like.bridge.presets import ParserConfig
from pyspider_like.http.guard import Guard
from pyspider_like.model.errors import RequestError
from pyspider_like.model.reasons import Reason

_OF_ADDRESSES = (dns.rdatatype.A, dns.rdatatype.AAAA)


async def look_up_dns(config: ParserConfig, query: str, guard: Guard | None) -> ParserResult:
    options = config.options
    try:
        kind = dns.rdatatype.from_text(options.query_type.strip())
    except (dns.exception.DNSException, ValueError):
        raise RequestError(
            f"query_type={options.query_type!r:.60} is not a type of record, such as MX."
        ) from None
    try:
        resolver = dns.asyncresolver.Resolver(configure=not options.server)
        if options.server:
            guard = guard if "server" in config.named else None
            address, resolver.port = await locate(options.server, 53, guard)
            resolver.nameservers = [address]
        answer = await resolver.resolve(
            _name(query, kind), kind, search=False, raise_on_no_answer=False, lifetime=config.fetch.timeout
        )
    except dns.resolver.NXDOMAIN:
        return ParserResult(
            {"ip": "", "ips": [], "records": []}, f"{Reason.DNS_ERROR}: there is no such name"
        )
    except (dns.resolver.NoNameservers, dns.exception.Timeout) as error:
        return failure(Reason.DNS_ERROR, str(error)[:300])
    except dns.exception.DNSException as error:
        raise RequestError(f"{query!r:.100} cannot be looked up: {error}") from None
    records = [record.to_text() for record in answer.rrset or ()]
    ips = records if kind in _OF_ADDRESSES else []
    return ParserResult(
        {
            "ip": ips[0] if ips else "",
            "server": answer.nameserver,
            "data": "\n".join(records.to_text() for records in answer.response.answer),
            "ips": ips,
            "records": records,
        }
    )


def _name(query: str, kind: dns.rdatatype.RdataType) -> str:
    if kind == dns.rdatatype.PTR and dns.inet.is_address(query):
        return dns.reversename.from_address(query).to_text()
    return host_in(query)
