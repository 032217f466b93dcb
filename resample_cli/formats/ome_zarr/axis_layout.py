"""How an image's axes lie in a stored array."""

from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray

from resample_cli.core import boxes
from resample_cli.core.boxes import Box
from resample_cli.core.records import record
from resample_cli.formats.image import Image


@record
class AxisLayout:
    """Axes of the image that the array lacks have length 1. Samples are stored as channels."""

    image: Image
    letters: str  # of the array's dimensions

    @property
    def shape(self) -> tuple[int, ...]:
        samples = self.image.length("S")
        return tuple(
            self.image.length(letter) * (samples if letter == "C" else 1) for letter in self.letters
        )

    def stored_box(self, box: Box) -> Box:
        """The box of the array that holds a box of the image. That spans all samples."""
        spans, samples = dict(zip(self.image.axes, box, strict=True)), self.image.length("S")
        channels = spans.get("C", range(1))
        spans["C"] = range(channels.start * samples, channels.stop * samples)
        return tuple(spans[letter] for letter in self.letters)

    def parts(self, box: Box, data: NDArray[Any]) -> Iterator[tuple[Box, NDArray[Any]]]:
        """A box of the image as boxes of the array, each with its view of `data`."""
        axes, samples = self.image.axes, self.image.length("S")
        if samples == 1:
            yield self.stored_box(box), self._view(data)
            return
        single = [1 if axis in "CS" else len(span) for axis, span in zip(axes, box, strict=True)]
        for part in boxes.cut(box, single):
            spans = dict(zip(axes, part, strict=True))
            channel = spans.get("C", range(1)).start * samples + spans["S"].start
            spans["C"] = range(channel, channel + 1)
            view = self._view(data[boxes.slices(part, box)])
            yield tuple(spans[letter] for letter in self.letters), view

    def _view(self, data: NDArray[Any]) -> NDArray[Any]:
        # In an image without channels, the one sample at hand stands in for that axis.
        axes = self.image.axes if "C" in self.image.axes else self.image.axes.replace("S", "C")
        kept = [axes.index(letter) for letter in self.letters]
        dropped = [index for index in range(len(axes)) if index not in kept]
        return data.transpose(dropped + kept).squeeze(tuple(range(len(dropped))))
