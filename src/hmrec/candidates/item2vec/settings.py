"""The settings that determine Item2Vec's weights."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from hmrec.settings import Count, DecayDays, Rate, Settings, SmallCount


@dataclass(frozen=True)
class VectorSettings(Settings):
    """The training parameters of `Item2Vec`.

    Args:
        dim: The dimension of the customer and article vectors.
        negatives: The number of sampled negatives, which all baskets of a batch share.
        max_history: The number of latest purchases that the query tower reads.
        decay_days: The time constant of the longest of the three history means.
        batch_size: The maximum number of baskets per batch.
        learning_rate: Adagrad's learning rate.
        dropout: The probability of dropping an article's id embedding, leaving its attributes and content.
        replay: The number of earlier days to replay per new day, as far as `max_steps` allows.
        max_steps: The maximum number of batches per period.
        restart_rows: Training starts between this many and twice as many transactions before the cutoff.
        photos: The model for photo vectors, as a Hugging Face name or a directory. None uses no photos.
        texts: The model for text vectors, likewise.
    """

    dim: Annotated[int, Field(gt=0, le=1024)] = 64
    negatives: SmallCount = 512
    max_history: SmallCount = 32
    decay_days: DecayDays = 90.0
    batch_size: SmallCount = 1024
    learning_rate: Rate = 0.03
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.3
    replay: Annotated[float, Field(ge=0, le=1000)] = 3.0
    max_steps: Count = 160
    restart_rows: Count = 2_000_000
    photos: str | None = None
    texts: str | None = None
