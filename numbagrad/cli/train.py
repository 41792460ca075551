"""`numbagrad train`: train an image classifier, and keep the run in a folder."""

import argparse
import contextlib
import dataclasses
import functools
import itertools
import os
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import autograd as ag
import nn
import nn.functional as F
from autograd import kernels
from autograd.serialization import replacing
from nn import models, parallel
from nn.data import ImageData, load_images, sources
from nn.training import Diverged, History, fit, plot_curves
from numbagrad.cli import run_folder
from numbagrad.cli.batches import Batches
from numbagrad.cli.preprocessing import Preprocessing
from numbagrad.cli.run_folder import Run
from numbagrad.cli.settings import COMPILING, Settings, add_options

VALIDATION_FRACTION = 0.1
FREE_ON_RESUME = "epochs", "data"  # a run may be made longer, and its data may have moved


def register(commands: argparse._SubParsersAction) -> None:
    """Add the subcommand."""
    text = "Train an image classifier. With no options: a small conv net on the embedded handwritten digits."
    parser = commands.add_parser("train", help="train an image classifier", description=text)
    add_options(parser)
    parser.add_argument(
        "--out", metavar="DIR", type=Path, help="the run's folder (default: a new one in runs/)"
    )
    text = "go on with the run in DIR; alone, go on with the run in --out, or start it if there is none"
    parser.add_argument("--resume", metavar="DIR", type=Path, nargs="?", const=True, help=text)
    parser.set_defaults(run=train)


def train(args: argparse.Namespace) -> None:
    """Run the subcommand."""
    with contextlib.ExitStack() as claims:
        _train(args, claims)


def _train(args: argparse.Namespace, claims: contextlib.ExitStack) -> None:
    folder, earlier = parallel.on_rank_zero(lambda: _find_run(args.out, args.resume, claims))
    settings = _choose_settings(Settings.given_in(args), earlier)
    data = _load_data(settings)
    run = _describe_run(settings, data, earlier)

    ag.manual_seed(settings.seed)
    model = run.build_model()
    if parallel.world_size() > 1:
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    batches = Batches(run, data.train, training=True)
    optimizer = settings.make_optimizer(model.parameters())

    out = parallel.on_rank_zero(lambda: _start_folder(folder, run, earlier is not None, claims))
    _say(_introduction(run, data, model, resumed=earlier is not None))
    with _announcing_compilation(), _explaining_a_stop(out):
        history = fit(
            model,
            optimizer,
            batches,
            epochs=settings.epochs,
            validation=Batches(run, data.validation) if data.validation else None,
            test=Batches(run, data.test),
            scheduler=settings.make_scheduler(optimizer, len(batches)),
            schedule_every="batch",
            patience=settings.patience,
            checkpoint=out / run_folder.CHECKPOINT,
            resume=True,
            on_epoch=lambda history: run_folder.write_results(out, model, history),
            compile=COMPILING[settings.compile],
        )
        parallel.on_rank_zero(lambda: _finish_folder(out, model, history, batches))

    kept = history.best if settings.patience else history[-1]
    if settings.patience:
        _say(f"Kept the weights of epoch {kept['epoch']} of {len(history)}: the lowest validation loss.")
    _say(f"Test accuracy: {kept['test_accuracy']:.2%}\nThe model, its metrics, curves and graph are in {out}")


def _find_run(
    out: Path | None, resume: Path | bool | None, claims: contextlib.ExitStack
) -> tuple[Path | None, Run | None]:
    """The folder that was asked for, and the run in it if that is to go on."""
    if isinstance(resume, Path) and out is not None and out.resolve() != resume.resolve():
        raise ValueError(f"a run goes on in its own folder: --resume {resume} cannot write to --out {out}")
    folder = resume if isinstance(resume, Path) else out
    if folder is None:
        if resume:
            raise ValueError("--resume needs the run's folder: --resume DIR")
        return None, None
    if holds_a_run := (folder / run_folder.DESCRIPTION).exists():
        claims.enter_context(run_folder.claimed(folder))
    if isinstance(resume, Path) or (resume and holds_a_run):
        return folder, run_folder.read_to_resume(folder)
    run_folder.check_unused(folder)
    return folder, None


def _choose_settings(given: dict, earlier: Run | None) -> Settings:
    if "data" in given and given["data"] not in sources.NAMED:
        given["data"] = os.path.abspath(os.path.expanduser(given["data"]))  # to resume from any folder
    if earlier is None:
        return Settings(**given).with_rate()
    for name, value in given.items():
        was, option = getattr(earlier.settings, name), "--" + name.replace("_", "-")
        if value != was and name not in FREE_ON_RESUME:
            had = f"no {option}" if was is None else f"{option} {was}"
            raise ValueError(f"the run was started with {had}, and cannot go on with {option} {value}")
    if given.get("epochs", earlier.settings.epochs) < earlier.settings.epochs:
        raise ValueError(
            f"the run was started with --epochs {earlier.settings.epochs}, which can only be raised"
        )
    return dataclasses.replace(earlier.settings, **given)


def _load_data(settings: Settings) -> ImageData:
    @functools.cache
    def load() -> ImageData:
        return load_images(settings.data, seed=settings.seed, size=settings.image_size)

    parallel.on_rank_zero(lambda: load().classes)  # rank 0 goes first, so that it alone downloads
    data = load()
    if settings.patience and data.validation is None:
        rest, validation = data.train.split(VALIDATION_FRACTION, settings.seed)
        return dataclasses.replace(data, train=rest, validation=validation)
    return data


def _describe_run(settings: Settings, data: ImageData, earlier: Run | None) -> Run:
    checksum = 0
    for part in filter(None, (data.train, data.validation, data.test)):
        checksum = zlib.crc32(part.labels.data, zlib.crc32(np.ascontiguousarray(part.images).data, checksum))
    if earlier is None:
        preprocessing = Preprocessing.suited_to(data.train, models.CLASSIFIERS[settings.model].smallest_image)
        return Run(data.classes, preprocessing, settings, f"crc32:{checksum:08x}")
    if earlier.classes != list(data.classes):
        pairs = itertools.zip_longest(earlier.classes, data.classes)
        was, now = next(pair for pair in pairs if pair[0] != pair[1])
        found, had = ("no class" if name is None else f"the class {name!r}" for name in (now, was))
        raise ValueError(f"{settings.data} has {found} where the run was started with {had}")
    shape = earlier.preprocessing.channels, *earlier.preprocessing.image_size
    if shape != data.train.images.shape[1:] or earlier.data_checksum != f"crc32:{checksum:08x}":
        raise ValueError(f"the images or labels of {settings.data} are not those that the run was started on")
    return dataclasses.replace(earlier, settings=settings)


def _start_folder(folder: Path | None, run: Run, resumed: bool, claims: contextlib.ExitStack) -> Path:
    folder = folder or run_folder.new_folder(run.settings.model)
    if not resumed:
        folder.mkdir(parents=True, exist_ok=True)
        claims.enter_context(run_folder.claimed(folder))
        run_folder.check_unused(folder)  # again: another run may have begun there while the data was read
    for draft in folder.glob(".draft-*"):  # left by a kill in the middle of a write
        draft.unlink()
    run.write(folder)
    return folder


def _finish_folder(folder: Path, model: nn.Module, history: History, batches: Batches) -> None:
    run_folder.write_results(folder, model, history)
    with replacing(folder / run_folder.CURVES) as draft:
        plot_curves(history).savefig(draft)

    # The step that is drawn runs on a copy: it moves batch norm's statistics, and other ranks take no part.
    twin = run_folder.load_model(folder)[0].train()
    images, labels = batches.example()
    with ag.record():
        loss = F.cross_entropy(twin(images), labels)
        loss.backward()
    drawing = ag.draw(loss, model=twin)
    for name in run_folder.GRAPHS:
        drawing.save(folder / name)


def _introduction(run: Run, data: ImageData, model: nn.Module, resumed: bool) -> str:
    settings, (channels, height, width) = run.settings, run.preprocessing.input_shape
    parts = {"training": data.train, "validation": data.validation, "test": data.test}
    counts = ", ".join(f"{len(part):,} {name}" for name, part in parts.items() if part)
    shape = "x".join(map(str, data.train.images.shape[1:]))
    if data.train.images.shape[2:] != (height, width):
        shape += f", scaled up to {channels}x{height}x{width}"
    ranks = f" on each of {parallel.world_size()} ranks" if parallel.world_size() > 1 else ""
    threads = f"{ag.get_num_threads()} thread{'s' if ag.get_num_threads() > 1 else ''}{ranks}"
    return (
        f"Data:  {settings.data}: {counts} images of {shape}, in {len(run.classes)} classes\n"
        f"Model: {settings.model}, {sum(p.numel() for p in model.parameters()):,} parameters\n"
        f"{'Resuming' if resumed else 'Training'} with {settings.optimizer}, lr {settings.lr:g}, "
        f"{settings.schedule} schedule, batch size {settings.batch_size}, {threads}"
    )


@contextlib.contextmanager
def _announcing_compilation() -> Iterator[None]:
    compiled: list[str] = []

    def announce(kernel: str) -> None:
        if not compiled:
            _say("Compiling kernels for this CPU. They are cached, so later runs start at once.")
        compiled.append(kernel)

    stop_listening = kernels.on_compile(announce)
    try:
        yield
    finally:
        stop_listening()


@contextlib.contextmanager
def _explaining_a_stop(folder: Path) -> Iterator[None]:
    try:
        yield
    except Diverged as error:
        checkpoint = folder / run_folder.CHECKPOINT
        kept = f"the last good checkpoint is {checkpoint}" if checkpoint.exists() else "no epoch was finished"
        raise Diverged(f"{error}: try a lower --lr ({kept})") from error
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"interrupted; go on with: numbagrad train --resume {folder}") from None


def _say(text: str) -> None:
    from tqdm import tqdm

    if parallel.rank() == 0:
        tqdm.write(text)
        sys.stdout.flush()
