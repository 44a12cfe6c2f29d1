"""Detects the garments in a photo of a dressed person, with a small RetinaNet (Lin et al., 2017)."""

LABELS = ("top", "bottom", "full")
MIN_DETECTION_CONFIDENCE = 0.2  # the default threshold for reporting a detection
MIN_GARMENT_CONFIDENCE = 0.4  # the stricter default threshold for using a detection in the looks model
