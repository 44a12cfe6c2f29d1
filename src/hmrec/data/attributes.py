"""The categorical attributes of articles and customers: their default columns, and how the models use them."""

from enum import Flag, auto
from typing import NamedTuple


class AttributeUse(Flag):
    """The ways in which features and models use an attribute."""

    # Article attributes:
    SHARE = auto()  # a feature: the share of the customer's purchases that have the candidate's value
    RECENCY = auto()  # a feature: the days since the customer bought an article with the candidate's value
    VECTOR = auto()  # each value has an embedding in Item2Vec
    EMBEDDING = auto()  # each value has an embedding in the ranking networks
    CATEGORY = auto()  # a categorical feature of the tree models
    # Customer attributes:
    GROUP = auto()  # a feature: the candidate's sales among customers with the same value
    VALUE = auto()  # a feature: the value itself


class Attribute(NamedTuple):
    """The input column of an attribute, and its uses."""

    column: str
    uses: AttributeUse


# The defaults are the competition's columns. Other modules refer to only two by name: "product" and "type".
ARTICLE_ATTRIBUTES = {
    "product": Attribute("product_code", AttributeUse.RECENCY | AttributeUse.VECTOR),
    "type": Attribute(
        "product_type_no", AttributeUse.SHARE | AttributeUse.RECENCY | AttributeUse.VECTOR | AttributeUse.EMBEDDING
    ),
    "group": Attribute("product_group_name", AttributeUse.CATEGORY),
    "department": Attribute(
        "department_no", AttributeUse.SHARE | AttributeUse.RECENCY | AttributeUse.VECTOR | AttributeUse.EMBEDDING
    ),
    "section": Attribute("section_no", AttributeUse.SHARE | AttributeUse.VECTOR | AttributeUse.CATEGORY),
    "garment": Attribute("garment_group_no", AttributeUse.SHARE | AttributeUse.CATEGORY),
    "index": Attribute("index_code", AttributeUse.SHARE | AttributeUse.CATEGORY),
    "colour": Attribute(
        "colour_group_code", AttributeUse.SHARE | AttributeUse.VECTOR | AttributeUse.EMBEDDING | AttributeUse.CATEGORY
    ),
    "pattern": Attribute("graphical_appearance_no", AttributeUse.SHARE | AttributeUse.VECTOR),
}
CUSTOMER_ATTRIBUTES = {
    "postal": Attribute("postal_code", AttributeUse.GROUP),
    "club": Attribute("club_member_status", AttributeUse.VALUE),
    "news": Attribute("fashion_news_frequency", AttributeUse.VALUE),
    "subscribed": Attribute("FN", AttributeUse.VALUE),
    "active": Attribute("Active", AttributeUse.VALUE),
}
_DEFAULT_ATTRIBUTES = ARTICLE_ATTRIBUTES | CUSTOMER_ATTRIBUTES
_RESERVED_NAMES = {*_DEFAULT_ATTRIBUTES, "article", "age", "channel"}


def get_custom_attribute_name(column: str) -> str:
    """Return the attribute name for a `column` that shop.toml lists. A reserved name gets a prefix."""
    return f"own_{column}" if column in _RESERVED_NAMES else column


def get_attribute_uses(name: str) -> AttributeUse:
    """Return the uses of the attribute `name`. A custom attribute has all of them."""
    return _DEFAULT_ATTRIBUTES[name].uses if name in _DEFAULT_ATTRIBUTES else ~AttributeUse(0)
