"""Synthetic articles: products in several colours, each with a launch day, a seasonal peak and a sell-out day."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from hmrec.arrays import Array, compute_segment_ids, concatenate_ranges
from hmrec.data.schema import ARTICLE_ID_WIDTH


class ProductType(NamedTuple):
    """The parameters shared by the articles of one product type."""

    name: str
    group: str
    peak_day: int  # the day of peak demand in each year, counted from the first generated day
    seasonality: float  # the amplitude of the yearly cycle of log demand
    median_price: float


class Section(NamedTuple):
    """The parameters shared by the articles of one section."""

    name: str
    index_name: str
    target_age: int


PRODUCT_TYPES = [
    ProductType("Sweater", "Garment Upper body", 60, 1.0, 0.034),
    ProductType("Jacket", "Garment Upper body", 30, 0.9, 0.068),
    ProductType("T-shirt", "Garment Upper body", 270, 0.5, 0.014),
    ProductType("Blouse", "Garment Upper body", 220, 0.3, 0.027),
    ProductType("Trousers", "Garment Lower body", 0, 0.2, 0.036),
    ProductType("Shorts", "Garment Lower body", 280, 1.5, 0.020),
    ProductType("Skirt", "Garment Lower body", 250, 0.4, 0.029),
    ProductType("Dress", "Garment Full body", 260, 0.6, 0.039),
    ProductType("Bra", "Underwear", 0, 0.0, 0.022),
    ProductType("Socks", "Socks & Tights", 80, 0.4, 0.010),
    ProductType("Swimsuit", "Swimwear", 260, 1.6, 0.025),
    ProductType("Scarf", "Accessories", 80, 1.2, 0.015),
]
SECTIONS = [
    Section("Teen Trend", "Young", 20),
    Section("Young Basics", "Young", 24),
    Section("Everyday", "Ladieswear", 33),
    Section("Tailoring", "Ladieswear", 45),
    Section("Classic", "Ladieswear", 56),
    Section("Active", "Sport", 30),
    Section("Men", "Menswear", 38),
    Section("Kids", "Children", 37),
]
COLOURS = ["Black", "White", "Blue", "Beige", "Grey", "Pink", "Green", "Red", "Brown", "Yellow", "Orange", "Purple"]
PATTERNS = ["Solid", "Stripe", "Melange", "Check", "Print", "Denim"]
DEPARTMENT_COUNT = len(SECTIONS) * len(PRODUCT_TYPES)  # a department is a (section, product type) pair

_EARLIEST_LAUNCH_DAY = -150
_FUTURE_LAUNCH_DAYS = 7  # some articles launch after the last generated day
_STAPLE_PROBABILITY = 0.025  # a staple is a product that launches early and sells for a long time
_STAPLE_LIFETIME_DAYS = 450
_BLACK_POPULARITY_FACTOR = 1.8
_FIRST_PRODUCT_CODE = 100_001
_PRODUCT_CODE_COUNT = 899_000
_PRODUCT_CODE_WIDTH = 7  # an article id is the product code followed by three digits for the variant


@dataclass(frozen=True)
class SyntheticCatalogue:
    """The articles table and its latent variables, each of shape [articles], sorted by department and product.

    The variants of a product are its articles, which differ in colour.
    """

    table: pl.DataFrame
    department: Array
    first_variant: Array  # the article index of the product's first variant
    variant_count: Array
    popularity: Array  # a constant factor of demand
    target_age: Array
    launch_day: Array
    lifetime_days: Array  # the time constant of the decay of demand
    sell_out_day: Array
    peak_day: Array
    seasonality: Array
    price: Array


def generate_catalogue(article_count: int, days: int, rng: np.random.Generator) -> SyntheticCatalogue:
    """Draw `article_count` articles from `rng`, with launches spread over a simulation of `days` days."""
    variant_counts = np.minimum(rng.geometric(0.45, article_count), len(COLOURS))
    product = compute_segment_ids(variant_counts)[:article_count]
    variant = concatenate_ranges(0, variant_counts)[:article_count]
    product_count = product[-1] + 1
    department_weights = rng.gamma(2.0, size=DEPARTMENT_COUNT)
    department_probabilities = department_weights / department_weights.sum()
    department = np.sort(rng.choice(DEPARTMENT_COUNT, product_count, p=department_probabilities))[product]
    section, product_type = np.divmod(department, len(PRODUCT_TYPES))
    colour = (rng.geometric(0.4, product_count)[product] - 1 + variant) % len(COLOURS)
    pattern = np.minimum(rng.geometric(0.5, article_count), len(PATTERNS)) - 1
    type_name, group, peak_day, seasonality, median_price = (
        np.array(column)[product_type] for column in zip(*PRODUCT_TYPES, strict=True)
    )
    section_name, index_name, section_age = (np.array(column)[section] for column in zip(*SECTIONS, strict=True))

    is_staple = (rng.random(product_count) < _STAPLE_PROBABILITY)[product]
    product_launch_day = rng.integers(_EARLIEST_LAUNCH_DAY, days + _FUTURE_LAUNCH_DAYS, product_count)[product]
    variant_delay = np.where(variant > 0, rng.geometric(0.08, article_count), 0)
    launch_day = product_launch_day + variant_delay
    launch_day = np.where(is_staple, launch_day - days // 2, launch_day)
    lifetime_days = np.where(is_staple, _STAPLE_LIFETIME_DAYS, rng.lognormal(3.6, 0.45, article_count))
    product_code = _FIRST_PRODUCT_CODE + rng.choice(_PRODUCT_CODE_COUNT, product_count, replace=False)[product]
    department_name = np.strings.add(np.strings.add(section_name, " "), type_name)
    table = pl.DataFrame(
        {
            "article_id": pl.Series(product_code * 1000 + variant + 1).cast(pl.String).str.zfill(ARTICLE_ID_WIDTH),
            "product_code": pl.Series(product_code).cast(pl.String).str.zfill(_PRODUCT_CODE_WIDTH),
            "prod_name": pl.Series(department_name) + " " + pl.Series(product).cast(pl.String),
            "product_type_no": 250 + product_type,
            "product_type_name": type_name,
            "product_group_name": group,
            "graphical_appearance_no": 1_010_001 + pattern,
            "graphical_appearance_name": np.array(PATTERNS)[pattern],
            "colour_group_code": 1 + colour,
            "colour_group_name": np.array(COLOURS)[colour],
            "perceived_colour_value_id": 1 + colour % 2,
            "perceived_colour_value_name": np.array(["Dark", "Light"])[colour % 2],
            "perceived_colour_master_id": 1 + colour,
            "perceived_colour_master_name": np.array(COLOURS)[colour],
            "department_no": 1000 + department,
            "department_name": department_name,
            "index_code": pl.Series(index_name).str.head(1),
            "index_name": index_name,
            "index_group_no": pl.Series(index_name).rank("dense"),
            "index_group_name": index_name,
            "section_no": 1 + section,
            "section_name": section_name,
            "garment_group_no": 1000 + pl.Series(group).rank("dense"),
            "garment_group_name": group,
            "detail_desc": "A generated " + pl.Series(type_name).str.to_lowercase() + ", in no real shop.",
        }
    )
    product_popularity = rng.lognormal(0, 1.2, product_count)[product]
    variant_popularity = rng.lognormal(0, 0.5, article_count)
    colour_popularity = np.where(colour == COLOURS.index("Black"), _BLACK_POPULARITY_FACTOR, 1)
    return SyntheticCatalogue(
        table=table,
        department=department,
        first_variant=np.arange(article_count) - variant,
        variant_count=np.bincount(product)[product],
        popularity=product_popularity * variant_popularity * colour_popularity,
        target_age=section_age + rng.normal(0, 6, product_count)[product],
        launch_day=launch_day,
        lifetime_days=lifetime_days,
        sell_out_day=launch_day + lifetime_days * rng.uniform(0.8, 8, article_count),
        peak_day=peak_day,
        seasonality=seasonality,
        price=median_price * rng.lognormal(0, 0.3, product_count)[product],
    )
