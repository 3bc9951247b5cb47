"""A PDF's text."""

import threading
from contextlib import closing

from pyspider_like.model.errors import PageError

_MARK = b"%PDF-"
_pdfium = threading.Lock()  # the library must never run in two threads at once


def is_pdf(content: bytes | str, media_type: str) -> bool:
    """Servers often give a PDF another type, and an error page this one."""
    if isinstance(content, str):
        return False
    start = content[:1024].lstrip()
    return start.startswith(_MARK) or (
        media_type.startswith("application/pdf") and not start.startswith(b"<")
    )


def pdf_text(content: bytes) -> str:
    """The text, with a blank line between pages. A scan has no text."""
    try:
        import pypdfium2  # type: ignore[import-untyped]
    except ImportError:
        raise PageError(
            "The page is a PDF, and reading it needs pypdfium2. Install it with: pip install 'pyspider-like[pdf]'"
        ) from None
    pages = []
    try:
        with _pdfium, closing(pypdfium2.PdfDocument(content)) as document:
            for page in document:
                with closing(page), closing(page.get_textpage()) as text:
                    pages.append(text.get_text_range().strip())
    except pypdfium2.PdfiumError as error:
        locks = (pypdfium2.raw.FPDF_ERR_PASSWORD, pypdfium2.raw.FPDF_ERR_SECURITY)
        problem = (
            "is encrypted, and needs a password" if error.err_code in locks else "is damaged or cut short"
        )
        raise PageError(
            f"The PDF {problem}, so its text cannot be read. response.content has its bytes."
        ) from None
    # PDFium puts U+FFFE where a word was hyphenated at the end of a line.
    return "\n\n".join(filter(None, pages)).replace("\r\n", "\n").replace("\ufffe", "")
