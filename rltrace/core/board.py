"""TensorBoard: a run for each setting, with the mean and the spread of its seeds."""

import logging
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.image import imread
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from rltrace.core.folder import flatten
from rltrace.core.job import Metrics
from rltrace.core.population import Population
from rltrace.core.results import Results, over_seeds
from rltrace.core.tables import COUNTS, label

log = logging.getLogger(__name__)

MAX_SETTINGS = 500  # each is a TensorBoard run, with its own folder and line


class Board:
    """Events are a function of the algorithm's state, and are written afresh at every start.

    So a run that was killed after its last checkpoint leaves no point twice. Files are opened
    only to append: a `SummaryWriter` would hold a thread and a descriptor for each setting.
    """

    def __init__(self, root: Path, population: Population, config: Mapping[str, Any]) -> None:
        self.population, settings = population, population.settings
        self.shared = _start(root)
        shown = sorted(np.random.default_rng(0).permutation(len(settings))[:MAX_SETTINGS].tolist())
        if len(shown) < len(settings):
            log.info(f"TensorBoard shows a sample of {len(shown)} settings; results.csv has all.")
        folders = {i: root / label(settings[i], ",") for i in shown}
        self.files = {i: self.shared if f == root else _start(f) for i, f in folders.items()}
        self.written: dict[str, int] = {}
        self.layout: dict[str, Any] = {}
        fixed = {
            key.removesuffix("._target_"): _plain(key, x) for key, x in flatten(config).items()
        }
        for i, path in self.files.items():
            # With the session's summary alone, the table takes its metrics from the curves.
            values = {key: x for key, x in {**fixed, **settings[i]}.items() if x is not None}
            _append(path, [Event(summary=summary.hparams(values, {})[1])])

    def add_curves(self, prefix: str, positions: list[int], curves: Metrics) -> None:
        """Append the points of a stage that are new since the last call."""
        start, spread = self.written.get(prefix, 0), len(self.population.seeds) > 1
        if len(positions) <= start:
            return
        self.written[prefix] = len(positions)
        series, charts = {}, {}
        for name, values in curves.items():
            mean, std, _ = over_seeds(values[:, start:], self.population)
            series[tag := prefix + name] = mean
            if spread and name not in COUNTS:
                low, high = f"spread/{tag}_low", f"spread/{tag}_high"
                series[low], series[high] = mean - std, mean + std
                charts[tag] = ["Margin", [tag, low, high]]
        if charts and not start:
            self.layout[f"{prefix}mean ± standard deviation over seeds"] = charts
            layout = summary.custom_scalars(self.layout)  # TensorBoard reads only the last
            _append(self.shared, [Event(step=len(self.layout), summary=layout)])
        self._add_scalars(series, positions[start:])

    def add_results(self, results: Results, position: int) -> None:
        names = [name for name in results.metrics if name not in COUNTS]
        means = {f"final/{name}": results.summary(name)[0][:, None] for name in names}
        self._add_scalars(means, [position])

    def _add_scalars(self, series: Mapping[str, np.ndarray], positions: list[int]) -> None:
        for i, path in self.files.items():
            events = [Event(step=position) for position in positions]
            for tag, values in series.items():
                for event, x in zip(events, values[i].tolist(), strict=True):
                    if x == x:  # NaN: nothing to show yet
                        event.summary.value.add(tag=tag, simple_value=x)
            _append(path, events)


def show_figures(root: Path, paths: list[Path]) -> None:
    """Put PNG files on the board, in place of any that were there."""
    events = []
    for path in paths:
        height, width = imread(path).shape[:2]
        image = Summary.Image(height=height, width=width, encoded_image_string=path.read_bytes())
        events.append(Event(summary=Summary(value=[Summary.Value(tag=path.stem, image=image)])))
    _append(_start(root / "figures"), events)


def _start(folder: Path) -> Path:
    """Replace a folder's event file. A new name tells a running TensorBoard to read it again."""
    folder.mkdir(parents=True, exist_ok=True)
    for stale in folder.glob("events.out.tfevents.*.tracewm"):
        stale.unlink()
    path = folder / f"events.out.tfevents.{time.time():.6f}.tracewm"
    _append(path, [Event(file_version="brain.Event:2")])
    return path


def _plain(key: str, value: Any) -> Any:
    if key.endswith("_target_"):
        return value.rpartition(".")[2]
    return (str(value) if value else None) if isinstance(value, list) else value


def _append(path: Path, events: list[Event]) -> None:
    with path.open("ab") as file:
        writer = RecordWriter(file)
        for event in events:
            event.wall_time = time.time()
            writer.write(event.SerializeToString())
