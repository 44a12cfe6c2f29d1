"""The workflows verify a content model's files against its manifest before they load it."""

import pytest

from hmrec.artifacts.content_models import publish_model
from hmrec.errors import UserError
from hmrec.workflows.detector import open_detector
from hmrec.workflows.looks import open_looks_model
from hmrec.workflows.tagger import open_tagger


@pytest.mark.parametrize(
    ("directory_name", "open_model"),
    [
        ("tagger", open_tagger),
        ("split", open_detector),
        ("looks", lambda output_directory: open_looks_model(output_directory / "input", output_directory)),
    ],
)
def test_open_rejects_modified_weights(directory_name, open_model, tmp_path):
    def write_stub_model(staging_directory):
        (staging_directory / "head.safetensors").write_text("original")
        return {}

    publish_model(directory_name, tmp_path, write_stub_model)
    (tmp_path / directory_name / "head.safetensors").write_text("modified")
    with pytest.raises(UserError, match=r"head\.safetensors is damaged: its checksum"):
        open_model(tmp_path)
