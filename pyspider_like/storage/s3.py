"""Objects in S3, or in a service that speaks its protocol. obstore is loaded only when one is used."""

import mimetypes
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, Self
from urllib.parse import quote, unquote

from pyspider_like.model.errors import ConfigError, StorageError

if TYPE_CHECKING:
    from obstore.store import S3Store

_PART_BYTES = 8 * 2**20
_MOST_PARTS = 10_000
_LONGEST_KEY = 1024  # in bytes
_KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
_ROLES = (
    ("AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_ROLE_ARN"),
    ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",),
    ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"),
)
_ENDPOINT = re.compile(
    r"https?://([\w.-]+|\[[\da-f:]+\])(?::(\d{1,5}))?(/[\w./-]*)?", re.ASCII | re.IGNORECASE
)
_LONGEST_VERSION = 512  # an object has 2 kB for all its metadata
_BAD_LOGIN = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


class S3Error(StorageError):
    """An object cannot be written or read."""


class _NothingToSendError(Exception):
    """Ends the upload that `check_writable` has begun."""


class ObjectFacts(NamedTuple):
    size: int
    modified: float
    filename: str  # as `upload` was given it
    version: str  # likewise


@dataclass(frozen=True)
class S3Path:
    """A key is taken as it is written: `%`, `?` and `#` mean nothing special in it."""

    bucket: str
    key: str

    @classmethod
    def parse(cls, url: str, is_folder: bool = False) -> Self:
        bucket, _, key = url[len("s3://") :].partition("/")
        if not re.fullmatch(r"\w[\w.-]*", bucket, re.ASCII):  # not shown, since it may hold a login
            raise ConfigError(
                f"An s3:// URL is s3://BUCKET/KEY, with no login or port. Set {' and '.join(_KEYS)} for the "
                "login, and AWS_ENDPOINT_URL for a service other than Amazon's."
            )
        if is_folder and not (key := key.removesuffix("/")):
            return cls(bucket, "")
        if not key.rpartition("/")[2]:
            raise ConfigError(f"{url} names no object. End it with a file's name, such as results.jsonl.")
        if {"", ".", ".."} & set(key.split("/")) or re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", key):
            raise ConfigError(f"The key of {url!r} has //, a part that is . or .., or a control character.")
        if len(key.encode()) > _LONGEST_KEY:
            raise ConfigError(f"The key of {url[:80]}... is over S3's limit of {_LONGEST_KEY:,} bytes.")
        return cls(bucket, key)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def __truediv__(self, below: str) -> Self:
        return replace(self, key="/".join(filter(None, (self.key, below))))

    @property
    def name(self) -> str:
        return self.key.rpartition("/")[2]

    @property
    def parent(self) -> Self:
        return replace(self, key=self.key.rpartition("/")[0])

    def check_writable(self) -> None:
        """Begin an upload and abort it, which tries the login and its rights and changes nothing."""
        is_allowed = False

        def no_parts() -> Iterator[bytes]:
            nonlocal is_allowed
            is_allowed = True
            yield from ()
            raise _NothingToSendError

        try:
            with self._store("write", is_patient=False) as store, suppress(_NothingToSendError):
                store.put(self.key, no_parts())
        except S3Error:
            if not is_allowed:
                raise

    def upload(
        self, file: IO[bytes], filename: str = "", is_cancelled: Callable[[], bool] = bool, version: str = ""
    ) -> None:
        """The object appears whole or not at all, and an upload that fails is aborted."""
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        part_bytes = max(_PART_BYTES, size // _MOST_PARTS + 1)
        media_type, compression = mimetypes.guess_type(f"file{Path(self.name).suffix}")
        attributes = {"Content-Type": (not compression and media_type) or "application/octet-stream"}
        if filename:
            attributes["filename"] = quote(filename)
        if 0 < len(quote(version)) <= _LONGEST_VERSION:
            attributes["version"] = quote(version)

        def pieces() -> Iterator[bytes]:
            while piece := file.read(2**20):
                if is_cancelled():
                    raise S3Error(f"The upload of {self} was stopped.")
                yield piece

        body = pieces() if size > part_bytes else file.read()
        with self._store("write") as store:
            # One part at a time: those that are under way during an abort may be kept, and charged for.
            store.put(
                self.key,
                body,
                attributes=attributes,
                use_multipart=size > part_bytes,
                chunk_size=part_bytes,
                max_concurrency=1,
            )

    def write(self, content: bytes, only_if_new: bool = False) -> bool:
        """For a small object. Returns whether it was written."""
        with self._store("write") as store:
            from obstore.exceptions import AlreadyExistsError

            with suppress(AlreadyExistsError):
                store.put(self.key, content, mode="create" if only_if_new else "overwrite")
                return True
        return False

    def facts(self) -> ObjectFacts | None:
        """None if there is no such object."""
        with self._store("read", is_patient=False) as store, suppress(FileNotFoundError):
            found = store.get(self.key, options={"head": True})
            filename, version = (unquote(found.attributes.get(name, "")) for name in ("filename", "version"))
            return ObjectFacts(found.meta["size"], found.meta["last_modified"].timestamp(), filename, version)
        return None

    def read(self) -> bytes | None:
        """None if there is no such object."""
        with self._store("read") as store, suppress(FileNotFoundError):
            return bytes(store.get(self.key).bytes())
        return None

    def chunks(self) -> Iterator[bytes]:
        with self._store("read") as store:
            yield from map(bytes, store.get(self.key).stream(2**20))

    def rename(self, target: "S3Path") -> None:
        with self._store("rename") as store:
            store.rename(self.key, target.key)

    @contextmanager
    def _store(self, verb: str, is_patient: bool = True) -> Iterator["S3Store"]:
        if not find_spec("obstore"):
            raise ConfigError("s3:// needs obstore. Install it with: pip install 'pyspider-like[s3]'")
        variables = {name: value for name, value in os.environ.items() if name.startswith("AWS_")}
        _check_login(variables)
        endpoint = _endpoint(variables)
        from obstore.exceptions import BaseError

        try:
            yield _open(self.bucket, endpoint, is_patient, frozenset(variables.items()))
        except (BaseError, FileNotFoundError) as error:
            cause = _cause(str(error), self.bucket, endpoint or "Amazon S3")
            raise S3Error(f"Cannot {verb} {self}: {cause}.") from None


def _check_login(variables: Mapping[str, str]) -> None:
    """Given no login, obstore would ask a cloud machine's metadata service, which elsewhere only wastes time."""
    for name in ("AWS_REGION", "AWS_DEFAULT_REGION"):
        if name in variables and not re.fullmatch(r"[\w-]+", variables[name], re.ASCII):
            raise ConfigError(f"{name} must be a region's name, such as eu-west-1.")
    for name in (*_KEYS, "AWS_SESSION_TOKEN"):
        if not re.fullmatch(r"[ -~]*", variables.get(name, "")):
            raise ConfigError(f"{name} has a character that cannot be in it, such as a line break.")
    has_role = any(all(name in variables for name in names) for names in _ROLES)
    asks_machine = variables.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"
    missing = [name for name in _KEYS if not variables.get(name)]
    if len(missing) == 1 or (missing and not (has_role or asks_machine)):
        raise ConfigError(
            f"s3:// needs credentials. Set {' and '.join(missing)}, "
            "or set no keys and AWS_EC2_METADATA_DISABLED=false to use an EC2 instance's role."
        )


def _endpoint(variables: Mapping[str, str]) -> str | None:
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        if name in variables:
            if not (found := _ENDPOINT.fullmatch(variables[name])) or int(found[2] or 0) >= 2**16:
                raise ConfigError(f"{name} must be a URL such as https://HOST:PORT, with no login in it.")
            return variables[name]
    return None


@cache
def _open(bucket: str, endpoint: str | None, is_patient: bool, _variables: object) -> "S3Store":
    """obstore reads the variables itself. They are an argument so that new ones get a new store."""
    from obstore.store import S3Store

    return S3Store(
        bucket,
        config={"endpoint": endpoint} if endpoint else {},
        client_options={
            "allow_http": (endpoint or "").lower().startswith("http:"),
            "connect_timeout": "5s",
            "read_timeout": "120s",
            "timeout": "24h" if is_patient else "10s",
        },
        retry_config={
            "max_retries": 5 if is_patient else 2,
            "retry_timeout": timedelta(seconds=180 if is_patient else 5),
        },
    )


def _cause(error: str, bucket: str, service: str) -> str:
    """Of obstore's text only the status and the code are used, since a service's answer may repeat the login."""
    code = found[1] if (found := re.search(r"<Code>([A-Za-z]{1,60})</Code>", error)) else ""
    status = found[1] if (found := re.search(r"status code: (\d{3})", error)) else ""
    if code == "NoSuchBucket":
        return f"{service} has no bucket {bucket}. Create it, or check its name"
    if code in _BAD_LOGIN:
        return f"{service} refuses the login ({code}). Check {', '.join(_KEYS)} and AWS_SESSION_TOKEN"
    if status in ("401", "403"):
        return (
            f"{service} denies access ({code or status}). Check the credentials, and their rights in {bucket}"
        )
    if code in ("AuthorizationHeaderMalformed", "PermanentRedirect") or "redirect without LOCATION" in error:
        return "the bucket is in another region. Set AWS_REGION to its own"
    if status:
        return f"{service} answers {status} {code}".rstrip()
    if "HTTP error" in error:
        how = "does not answer in time" if re.search("timed ?out", error, re.I) else "cannot be reached"
        return f"{service} {how}. Check the network, AWS_ENDPOINT_URL and the service's certificate"
    return f"the exchange with {service} failed. Check that it speaks S3, and the AWS_ variables"
