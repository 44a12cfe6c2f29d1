"""Models of article photos and text: pretrained vectors, the tagger, the looks model and the garment detector.

Their libraries are installed by the `content` extra.
"""

# The default pretrained models, by their Hugging Face names.
DEFAULT_PHOTO_MODEL = "timm/resnet18.a1_in1k"
DEFAULT_TEXT_MODEL = "Xenova/all-MiniLM-L6-v2"

# The names of the model directories in the output directory.
TAGGER_DIRECTORY = "tagger"
LOOKS_DIRECTORY = "looks"
DETECTOR_DIRECTORY = "split"
