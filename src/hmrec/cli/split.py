"""`hmrec split`: the commands of the detector, which finds the garments in a photo of a dressed person."""

from dataclasses import asdict
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hmrec.cli import text
from hmrec.cli.options import OUTPUT, Output
from hmrec.cli.photos import BackboneOption, MinConfidenceOption, PhotosArgument, print_photo_predictions
from hmrec.content import DETECTOR_DIRECTORY
from hmrec.content.detection import MIN_DETECTION_CONFIDENCE

if TYPE_CHECKING:
    from hmrec.content.detection.model import Detection

app = typer.Typer(name="split", help="Detect the garments in a photo of a dressed person.", no_args_is_help=True)


@app.command("fit")
def fit_model(
    annotations_path: Annotated[Path, typer.Argument(metavar="BOXES.csv", help="Rows of photo,label,x0,y0,x1,y1.")],
    output_directory: Output = OUTPUT,
    backbone_name: BackboneOption = None,
    epochs: Annotated[
        float | None,
        typer.Option(min=0.01, max=1000, metavar="N", help="[default: 40, limited to 40,000 training samples]"),
    ] = None,
    hold_out: Annotated[
        int | None, typer.Option(min=2, metavar="N", help="Hold out every Nth photo, and evaluate on those.")
    ] = None,
) -> None:
    """Train a detector of tops, bottoms and full-body garments."""
    from hmrec.workflows.detector import fit_and_publish_detector

    report = fit_and_publish_detector(annotations_path, output_directory, backbone_name, epochs, hold_out)
    if hold_out:
        average_precisions = report["average_precision"] | {"mean": mean(report["average_precision"].values())}
        header = f"{report['held_out_photos']:,} held-out photos", "AP at IoU 0.5"
        rows = [(label, f"{value:.3f}") for label, value in average_precisions.items()]
        print(text.format_table(header, rows), end="\n\n")
    print(f"Detector: {output_directory / DETECTOR_DIRECTORY}")


@app.command("predict")
def predict_boxes(
    photos: PhotosArgument,
    output_directory: Output = OUTPUT,
    crop_directory: Annotated[
        Path | None, typer.Option("--crops", metavar="DIR", help="Also write each garment's crop to DIR.")
    ] = None,
    drawing_directory: Annotated[
        Path | None, typer.Option("--draw", metavar="DIR", help="Also write each photo with its boxes to DIR.")
    ] = None,
    min_confidence: MinConfidenceOption = MIN_DETECTION_CONFIDENCE,
) -> None:
    """Print the detections in each photo as a JSON line, in argument order, with at most one box per label."""
    from hmrec.workflows.detector import open_detector

    paths = list(map(Path, photos))
    detections_per_photo = open_detector(output_directory).detect_garments(paths, min_confidence)
    predictions = (
        None if detections is None else _export_detections(path, detections, crop_directory, drawing_directory)
        for path, detections in zip(paths, detections_per_photo, strict=True)
    )
    print_photo_predictions(photos, predictions)


def _export_detections(
    photo_path: Path, detections: "list[Detection]", crop_directory: Path | None, drawing_directory: Path | None
) -> dict[str, Any]:
    """Write images of `detections` to the directories that are given, and return the photo's JSON fields."""
    from hmrec.content.detection.drawing import draw_detections, save_unique_jpeg
    from hmrec.data.photos import read_photo

    fields: dict[str, Any] = {"boxes": [asdict(detection) for detection in detections]}
    photo = read_photo(photo_path) if crop_directory or drawing_directory else None
    if photo and crop_directory:
        for detection, box_fields in zip(detections, fields["boxes"], strict=True):
            stem = f"{photo_path.stem}.{detection.label}"
            box_fields["crop"] = save_unique_jpeg(photo.crop(detection.box), crop_directory, stem)
    if photo and drawing_directory:
        annotated_image = draw_detections(photo.image, detections)
        fields["drawn"] = save_unique_jpeg(annotated_image, drawing_directory, f"{photo_path.stem}.boxes")
    return fields
