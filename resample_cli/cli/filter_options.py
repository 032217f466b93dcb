"""The options that `upfirdn` and `filter` share."""

from typing import Annotated

from resample_cli.cli.common import option

FILTER = "Filter"

Up = Annotated[str, option(FILTER, "--up", "U...", "A whole factor for X and Y, or one for each.")]
Down = Annotated[str, option(FILTER, "--down", "D...", "Keep every D-th sample; given like --up.")]
