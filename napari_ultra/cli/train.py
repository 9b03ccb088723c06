from pathlib import Path
from typing import Annotated, NamedTuple

import typer

from napari_ultra.cli._scoring import Device, EachImageAPatient, PatchPixelSize
from napari_ultra.cli._terminal import console, run_with_progress
from napari_ultra.core.errors import UltraError
from napari_ultra.core.files import require_writable


class _Job(NamedTuple):
    labels: Path
    images: Path
    out: Path
    um_per_px: float | None
    device: str
    each_image_a_patient: bool


def train(
    labels: Annotated[Path, typer.Argument(help="A table: file,tc or BreastPathQ's slide,rid,y.")],
    images: Annotated[Path, typer.Option(help="The folder of images.")],
    out: Annotated[Path, typer.Option(help="The new model folder.")],
    recipe: Annotated[Path | None, typer.Option(help="Training settings, as TOML.")] = None,
    original: Annotated[
        str | None,
        typer.Option(
            "--from", help="Only adapt the heads of this model folder, 'shipped' or 'fast'."
        ),
    ] = None,
    backbone: Annotated[
        str | None,
        typer.Option(help="Train on a frozen foundation model: hub:OWNER/NAME, or its folder."),
    ] = None,
    um_per_px: PatchPixelSize = None,
    each_image_a_patient: EachImageAPatient = False,
    device: Device = "auto",
) -> None:
    """Train a model on labelled patches, or adapt one. Run it again to resume."""
    if original is not None and (recipe or backbone):
        raise UltraError(
            f"{recipe or backbone}: adapting with --from takes no recipe and no backbone. "
            "Leave one of them out."
        )
    require_writable(out.resolve().parent)
    job = _Job(labels, images, out, um_per_px, device, each_image_a_patient)
    if original is None:
        _train(job, recipe, backbone)
    else:
        _adapt(job, original)
    console.print(f"The model is in {out}.")


def _train(job: _Job, recipe: Path | None, backbone: str | None) -> None:
    from napari_ultra.cli.evaluate import print_report
    from napari_ultra.ultra.evaluation import evaluate
    from napari_ultra.ultra.recipe import Recipe, read_recipe
    from napari_ultra.ultra.train import train_model

    settings = read_recipe(recipe) if recipe else Recipe()
    if backbone is not None:
        settings = settings.with_foundation(backbone)
    trained = run_with_progress(train_model(*job[:3], settings, *job[3:]))
    console.print("On the images held out for validation:")
    print_report(evaluate(trained.validation))


def _adapt(job: _Job, original: str) -> None:
    from napari_ultra.model.folder import load_model
    from napari_ultra.scoring import load_runtime
    from napari_ultra.ultra.adapt import adapt_from_table

    model, table = load_model(original), job._asdict()
    embed = load_runtime(model, table.pop("device")).embed
    outcome = run_with_progress(adapt_from_table(model, embed, **table))
    typer.echo(
        f"Mean error: {100 * outcome.error_before:.1f} points before, "
        f"{100 * outcome.error_after:.1f} after (cross-validated)."
    )
    if not outcome.adopted:
        raise UltraError(
            f"{job.labels}: the adapted model is no better, so it was not saved. "
            f"Keep using {model.name}, or correct more tiles."
        )
