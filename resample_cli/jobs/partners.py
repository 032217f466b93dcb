"""Partners: the files that options such as --like name, for all inputs or for each its own."""

import os

from resample_cli.core.errors import ResampleError, UsageError
from resample_cli.jobs.naming import check_placeholders, filled_in, has_placeholders
from resample_cli.requests.base import Request
from resample_cli.requests.partner_files import flag_of


def with_shared_partners(request: Request) -> Request:
    """Open those that are the same for every input. Without them, nothing can run."""
    own = patterns_of(request)
    for option, pattern in own.items():
        check_placeholders(pattern, flag_of(option))
    try:
        return request.with_partners(
            {option: path for option, path in request.partners.items() if option not in own}
        )
    except ResampleError as error:
        raise UsageError(str(error)) from None


def patterns_of(request: Request) -> dict[str, str]:
    """A file that really has braces in its name is no pattern."""
    return {
        option: text
        for option, text in request.partners.items()
        if has_placeholders(text) and not os.path.lexists(text)
    }


def partners_for(location: str, patterns: dict[str, str]) -> tuple[tuple[str, str], ...]:
    return tuple((option, filled_in(pattern, location)) for option, pattern in patterns.items())
