"""What scripts import from pyspider's `libs`, under both of its names."""

CASES = {
    "pformat({'b': 1, 'a': 2})": "{'a': 2, 'b': 1}",
    "isinstance(response, Response)": True,
    "[utf8('é').hex(), utf8(b'a').hex(), utf8(1).hex()]": ["c3a9", "61", "31"],
    "[text('é'.encode()), text('北'.encode('gbk'), encoding='gbk'), text(1)]": ["é", "北", "1"],
    "[pretty_unicode('é'.encode()), pretty_unicode(bytes([97, 255]))]": ["é", "a\\xff"],
    "[getitem([1]), getitem([], 0, 'none'), getitem(None, 'a')]": [1, "none", None],
    "quote_chinese('http://a.test/北 %41?q=[1]')": "http://a.test/%E5%8C%97 %41?q=[1]",
    "_encode_params({'a': [1, 2], 'b': None, 'c': '北 '})": "a=1&a=2&c=%E5%8C%97+",
    "_build_url('http://bücher.test', None)": "http://xn--bcher-kva.test/",
    "_build_url('http://a.test/s?a=1#top', {'b': 2})": "http://a.test/s?a=1&b=2#top",
    "dataurl.encode('é', 'text/html')": "data:text/html;charset=utf-8;base64,w6k=",
    "dataurl.encode(b'a b', base64=False)": "data:,a%20b",
    "dataurl.decode(dataurl.encode('北', charset='gbk'))": "北",
    "dataurl.decode(dataurl.encode(bytes([255]))).hex()": "ff",
    "dataurl.decode('data:,a,%C3%A9')": "a,é",
    "dataurl.decode('data:image/svg+xml;utf8,<svg/>')": "<svg/>",
    "dataurl.decode('data:text/plain; charset=utf-8;base64,5YyX')": "北",
    "md5string(1)": "c4ca4238a0b923820dcc509a6f75849b",
}


def test_a_script_uses_the_helpers(cli):
    script = cli.script(f"""
        from libs.pprint import pformat, pprint
        from libs import dataurl
        from pyspider.libs.response import Response
        from pyspider.libs.url import _build_url, _encode_params, quote_chinese
        from pyspider.libs.utils import *

        class Handler(BaseHandler):
            def on_start(self):
                self.crawl(dataurl.encode("<p>北</p>", "text/html"), callback=self.page)
            def page(self, response):
                pprint(response.url)
                return {{"page": response.doc("p").text(), "values": [{", ".join(CASES)}]}}
    """)
    assert cli.results("one", script) == [{"page": "北", "values": list(CASES.values())}]
