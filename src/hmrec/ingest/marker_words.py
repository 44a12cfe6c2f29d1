"""The words by which exports mark a row as a purchase, a cancelled order or another event."""

import re
from enum import Enum, auto

from hmrec.io.header_words import split_words


class Marker(Enum):
    """What a value of a state or event column says about its row."""

    PURCHASE = auto()
    CANCELLATION = auto()
    EVENT = auto()


# Each pattern must match all words of a value, joined without spaces and after the removal of _FILLER_WORDS.
_PATTERNS = {
    Marker.CANCELLATION: (
        r"cancel\w*|(auto|user|admin|merchant|system)cancel\w*|void(ed)?|fail(ed|ure)?|(fully)?refund(ed)?|return(ed)?"
        r"|declined|denied|rejected|reversed|reversal|chargeback|(suspected)?fraud\w*|abandoned|aborted|expired"
        r"|trash|deleted|(checkout|auto)?draft|quote|quotation|unavailable|creditnote|creditmemo"
        r"|storn\w*|abgebrochen|erstattet|retoure|annul\w*|anulad[oa]|geannuleerd|rembours\w*|reembols\w*"
    ),
    Marker.EVENT: (
        r"(detail|details|list|quick)?view(ed|s)?(list|detail|details|content|cart)?|pv|detail|click(ed|s)?|impression"
        r"|visit(ed)?|browse|seen|select|search(ed)?|(add|added|remove|removed)?(cart|basket|bag|wishlist|wish)"
        r"(add|added|remove|removed)?|addto(cart|basket|bag|wishlist)|removefromcart|atc|add|remove|pageview|productview"
        r"|(add|added)?(fav|favou?rite[ds]?)|like[ds]?|save[ds]?|bookmark(ed)?|collect|share[ds]?|rate|rating|review"
        r"|(begin|start|started|initiate)checkout|checkout(started)?|ansicht|klick|warenkorb|merkliste|panier|carrito"
    ),
    Marker.PURCHASE: (
        r"purchased?|buy|alipay|bought|order(ed)?|placed|transaction|sale|sold|payment|paid|conversion|invoiced?"
        r"|(checkout)?complete(d)?|success(ful)?|succeeded|done|closed|confirmed|approved|fulfilled|shipped|delivered"
        r"|processing|kauf|bezahlt|versendet|geliefert|abgeschlossen|achat|compra"
    ),
}
_FILLER_WORDS = {"wc", "order", "payment", "product", "item", "page", "to", "from", "by", "customer", "buyer", "seller"}


def classify_value(value: str) -> Marker | None:
    """Return the marker that `value` is, such as "wc-cancelled" or "add_to_cart", or None if it is none."""
    words = split_words(value)
    text = "".join(word for word in words if word not in _FILLER_WORDS) or "".join(words)
    return next((marker for marker, pattern in _PATTERNS.items() if re.fullmatch(pattern, text)), None)
