"""Reading a letter as its reader would."""

import html
import re

_JARGON = re.compile(
    r"\b(nodes?|class(es|ifiers?)?|auc|logits?|features?|draft|proposal|survival|flow|gcn|ecinn|sparse|nearest"
    r"|wachter|mixed|links?|min_\w+|max_\w+|constraints|mutable|(?-i:None)(?! of))\b",
    re.IGNORECASE,
)


def words(page):
    """Return a page's text, with a bar before each of a table's cells. It must hold none of our terms."""
    spaced = (
        re.sub("<style>.*</style>", "", page, flags=re.DOTALL).replace("<td>", " | ").replace("<br>", " ")
    )
    text = " ".join(html.unescape(re.sub("<[^>]*>", "", spaced)).split())
    assert not _JARGON.findall(text), text
    return text


def steps(page):
    """Return each row of the table of changes, as what, now and after."""
    return re.findall(r'<th scope="row">(.*?)</th><td>(.*?)</td><td>(.*?)</td>', page)


def reasons(page):
    """Return each reason, as what, value and typical value."""
    return re.findall(r"<li><strong>(.*?)</strong>: (.*?)<br>.*?Typical: (.*?)<", page)
