"""Log in through a form, and read the pages behind it. See docs/recipes/login.md."""

from pyspider_like import BaseHandler, Response, logs_in


class Handler(BaseHandler):
    crawl_config = {"session": "ann", "snapshot": True}

    def on_start(self) -> None:
        self.crawl(self.args["url"], callback=self.login)

    @logs_in
    def login(self, response: Response) -> None:
        fields = {"user": "ann", "password": self.secrets["SHOP_PASSWORD"]}
        self.submit("form#login", fields, callback=self.orders)

    def orders(self, response: Response) -> None:
        self.follow("a.order", callback=self.order)

    def order(self, response: Response) -> dict[str, object]:
        total = response.css(".total").text().removeprefix("€")
        return {"order": response.css("h1").text(), "total": float(total)}
