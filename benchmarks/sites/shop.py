"""A shop of product pages, each about 20 kB with 70 links."""

from dataclasses import dataclass
from pathlib import Path
from random import Random

from benchmarks.sites.graph import link_targets

MENU_LINKS = 14
CARDS = 24  # two links each; the page template adds eight
DEPARTMENTS = ("kitchen", "garden", "office", "lighting", "textiles", "tools", "outdoor", "bath")
STYLES = ("Classic", "Nordic", "Café", "Rustic", "Compact", "Größe XL", "Smörgås", "京都", "Москва")
GOODS = ("kettle", "lamp", "chair", "blanket", "planter", "shelf", "basket", "clock", "mirror", "stool")
PROSE = (
    "made from solid oak and brushed steel with a hand finished surface that ages well in daily use "
    "our workshop tests every piece before it ships so the colour size and weight match your order "
    "easy to clean quick to assemble naïve décor façade 20×30 cm – très élégant 品質 保証"
)
WORDS = PROSE.split()

PAGE = """\
<!DOCTYPE html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>{product.name} – Corner Shop</title>
  <link rel="stylesheet" href="/static/shop.css">
  <script type="application/ld+json">{{"@type": "Product", "name": "{product.name}"}}</script>
</head>
<body class="page page-product">
  <a class="skip" href="#content">Skip to content</a>
  <header class="masthead">
    <a class="logo" href="/index.html">Corner Shop</a>
    <form class="search" action="/search"><input name="q" type="search"><button>Search</button></form>
    <nav aria-label="Best sellers"><ul class="menu">{menu}
    </ul></nav>
  </header>
  <main id="content">
    <article class="product">
      <h1>{product.name} <small>by Smith &amp; Søn</small></h1>
      <p class="offer"><span class="price current">{product.price}</span> <a href="#reviews">Reviews</a></p>
      <section class="description">{description}
      </section>
      <section id="reviews">{reviews}
      </section>
    </article>
    <section class="related"><h2>Customers also bought</h2><ul class="grid">{cards}
    </ul></section>
  </main>
  <footer class="footer">
    <a href="/index.html#content">Home</a>
    <a href="mailto:help@shop.invalid">Write to us</a>
    <a href="https://social.invalid/corner-shop" rel="noopener">Follow us</a>
    <a href="https://social.invalid/share?item={product.number}&amp;lang=en">Share</a>
    <a href="//payments.invalid/terms">Payment terms</a>
  </footer>
</body>
</html>
"""
MENU_ITEM = """
      <li class="menu-item"><a class="menu-link" href="/{product.path}">{product.name}</a></li>"""
CARD = """
      <li class="card" data-sku="{product.number}">
        <a class="card-image" href="{href}"><img src="/images/{product.number}.jpg" alt="{product.name}"></a>
        <div class="card-body">
          <h3 class="card-title"><a href="{second_href}">{product.name}</a></h3>
          <p class="card-text">{blurb}</p>
          <span class="card-price">{product.price}</span>
        </div>
      </li>"""
PARAGRAPH = """
        <p>{} <strong>{}</strong> {}</p>"""
REVIEW = """
        <blockquote class="review"><span class="stars">{}</span><p>{}</p></blockquote>"""


@dataclass(frozen=True)
class Product:
    number: int
    path: str
    name: str
    price: str


def write(root: Path, pages: int, seed: int) -> None:
    rng = Random(seed)
    products = [_product(number, rng) for number in range(pages)]
    menu = "".join(MENU_ITEM.format(product=product) for product in rng.choices(products, k=MENU_LINKS))
    for department in DEPARTMENTS:
        (root / department).mkdir()
    for product in products:
        related = [products[number] for number in link_targets(product.number, pages, CARDS, rng)]
        (root / product.path).write_text(_page(product, menu, related, rng), encoding="utf-8")


def _product(number: int, rng: Random) -> Product:
    good = rng.choice(GOODS)
    path = f"{rng.choice(DEPARTMENTS)}/{good}-{number}.html" if number else "index.html"
    return Product(number, path, f"{rng.choice(STYLES)} {good} {number}", f"€{rng.uniform(2, 400):.2f}")


def _page(product: Product, menu: str, related: list[Product], rng: Random) -> str:
    return PAGE.format(
        product=product,
        menu=menu,
        description="".join(
            PARAGRAPH.format(_sentence(35, rng), _sentence(3, rng), _sentence(35, rng)) for _ in range(6)
        ),
        reviews="".join(REVIEW.format("★" * rng.randint(1, 5), _sentence(45, rng)) for _ in range(6)),
        cards="".join(_card(product, other, rng) for other in related),
    )


def _card(page: Product, product: Product, rng: Random) -> str:
    href = _relative(page.path, product.path) if rng.random() < 0.5 else f"/{product.path}"
    second_href = f"{href}#reviews" if rng.random() < 0.25 else href
    return CARD.format(product=product, href=href, second_href=second_href, blurb=_sentence(20, rng))


def _relative(source: str, target: str) -> str:
    folder = source.rpartition("/")[0]
    if not folder:
        return target
    return target.removeprefix(f"{folder}/") if target.startswith(f"{folder}/") else f"../{target}"


def _sentence(words: int, rng: Random) -> str:
    return " ".join(rng.choices(WORDS, k=words)).capitalize() + "."
