"""Follows every link, as a reader could."""

from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin, urlsplit


class Document(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self._text = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self._text.append(data)

    @property
    def text(self):
        return " ".join("".join(self._text).split())


def crawl(client, start, *, follow=lambda address: True):
    """Give the answer at each address on the client's own host that links lead to."""
    start = urljoin(str(client.base_url), start)
    answers, waiting = {}, [start]
    while waiting:
        address = waiting.pop()
        if address in answers or urlsplit(address).netloc != urlsplit(start).netloc or not follow(address):
            continue
        answers[address] = answer = client.get(address)
        if answer.headers["content-type"].startswith("text/html"):
            page = Document(answer.text)
            searches = [form["action"] for _, form in page.tags if form.get("role") == "search"]
            waiting += [urldefrag(urljoin(address, link)).url for link in page.links + searches]
    return answers
