"""The names of the tables and columns, and the limits on the input."""

import datetime

from hmrec.data.attributes import ARTICLE_ATTRIBUTES, CUSTOMER_ATTRIBUTES
from hmrec.io.table_spec import TableSpec

# Column names, as in the competition's tables.
DATE = "t_dat"
CUSTOMER = "customer_id"
ARTICLE = "article_id"
QUANTITY = "quantity"
PRICE = "price"
CHANNEL = "sales_channel_id"
# These two are read only if shop.toml names them. The space keeps them apart from any normalized column name.
EVENT = "event type"
ORDER = "order reference"
AGE = "age"
PREDICTION = "prediction"
NAME = "prod_name"
TYPE_NAME = "product_type_name"

# Section of shop.toml -> key whose value is a column of the input -> the schema columns that are read from it.
CONFIG_COLUMNS: dict[str, dict[str, tuple[str, ...]]] = {
    "transactions": {
        "date": (DATE,),
        "customer": (CUSTOMER,),
        "article": (ARTICLE,),
        "price": (PRICE,),
        "quantity": (QUANTITY,),
        "channel": (CHANNEL,),
        "event": (EVENT,),
        "order": (ORDER,),
    },
    "articles": {
        "article": (ARTICLE,),
        "name": (NAME,),
        "product": (ARTICLE_ATTRIBUTES["product"].column,),
        "type": (ARTICLE_ATTRIBUTES["type"].column, TYPE_NAME),
    },
    "customers": {"customer": (CUSTOMER,), "age": (AGE,)},
}

# Patterns of the names that exports give to an order's id, a quantity, and a flag or date of cancellation.
ORDER_NAME_PATTERN = (
    r"^(name|(sales?[ _]?)?(order|invoice|receipt|transaction|ticket|basket|bestell(ung)?|document|increment)"
    r"[ _.-]*(id|no|nr|num|number|nummer|ref|reference|name|code|key|#)?\.?)$"
)
QUANTITY_NAME_PATTERN = r"quantit|qty|qte|units|pieces|pcs|count$|menge|anzahl|cantidad|aantal"
CANCELLATION_NAME_PATTERN = r"cancel|void|storn"

_REQUIRED_TRANSACTION_COLUMNS = (DATE, CUSTOMER, ARTICLE)
TRANSACTIONS = TableSpec(
    "transactions_train",
    required=_REQUIRED_TRANSACTION_COLUMNS,
    optional=(PRICE, QUANTITY, CHANNEL, EVENT, ORDER),
    nullable_columns=_REQUIRED_TRANSACTION_COLUMNS,
    section="transactions",
    config_keys=CONFIG_COLUMNS["transactions"],
    inspected_pattern=f"(?i){ORDER_NAME_PATTERN}|{QUANTITY_NAME_PATTERN}|{CANCELLATION_NAME_PATTERN}",
)
ARTICLES = TableSpec(
    "articles",
    required=(ARTICLE,),
    optional=tuple(attribute.column for attribute in ARTICLE_ATTRIBUTES.values()),
    nullable_columns=(ARTICLE,),
    section="articles",
    config_keys=CONFIG_COLUMNS["articles"],
)
CUSTOMERS = TableSpec(
    "customers",
    required=(CUSTOMER,),
    optional=(AGE, *(attribute.column for attribute in CUSTOMER_ATTRIBUTES.values())),
    nullable_columns=(CUSTOMER,),
    section="customers",
    config_keys=CONFIG_COLUMNS["customers"],
)
SAMPLE_SUBMISSION = TableSpec(
    "sample_submission", required=(CUSTOMER,), optional=(PREDICTION,), nullable_columns=(CUSTOMER,)
)
TABLES = (TRANSACTIONS, ARTICLES, CUSTOMERS, SAMPLE_SUBMISSION)

RETURN_EVENT = "return"  # the event type of a row with a negative quantity or price

PHOTO_DIRECTORY_NAME = "images"  # a subdirectory of the input
GENERATED_MARKER = "GENERATED.txt"  # the file that identifies a synthetic input
GENERATED_FIRST_DATE = datetime.date(2030, 9, 19)  # far from the dates of any real transactions

K = 12  # the number of recommendations for each customer, as in MAP@12
ARTICLE_ID_WIDTH = 10  # the number of digits in H&M's zero-padded article ids
AGE_BAND_COUNT = 8  # unknown, under 20, the 20s ... the 60s, 70 and over

MAX_HISTORY = 200_000  # transactions of attribute customer
MAX_CHANNELS = 100
MAX_EVENT_TYPES = 40
