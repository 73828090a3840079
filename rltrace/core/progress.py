"""A progress bar on a terminal; a plain line now and then elsewhere."""

import logging
import sys
import time

from tqdm import tqdm

from rltrace.core.job import Stage

log = logging.getLogger(__name__)

LINE_SECONDS = 10
BAR = "{desc}: {percentage:3.0f}% |{bar}|"


class Progress:
    """A stage's position, rate and time left. Silent unless `rltrace` logs at INFO."""

    def __init__(self, stage: Stage) -> None:
        self.stage, self.first = stage, stage.progress()
        self.start = self.last_line = time.monotonic()
        self.bar = tqdm(
            desc=stage.name,
            total=stage.total,
            initial=self.first,
            bar_format=BAR,
            disable=not (sys.stderr.isatty() and log.isEnabledFor(logging.INFO)),
        )

    def show(self, done: float) -> None:
        now, stage = time.monotonic(), self.stage
        rate = (done - self.first) / max(now - self.start, 1e-9)
        left = tqdm.format_interval((stage.total - done) / rate) if rate > 0 else "?"
        speed = tqdm.format_sizeof(rate)
        text = f"{int(done):,}/{stage.total:,} {stage.unit}, {speed} {stage.unit}/s, {left} left"
        if not self.bar.disable:
            self.bar.bar_format = f"{BAR} {text}"
            self.bar.update(done - self.bar.n)
        elif now - self.last_line >= LINE_SECONDS or done == stage.total:
            self.last_line = now
            log.info(f"{stage.name}: {text}")

    def close(self) -> None:
        self.bar.close()
