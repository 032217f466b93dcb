"""`--preview` on a resampling command: which inputs get a picture, and where it goes."""

from collections.abc import Sequence
from pathlib import Path

from resample_cli.core.errors import ResampleError, UsageError, explain, writing
from resample_cli.formats.disk import is_taken
from resample_cli.jobs.clashes import Clashes
from resample_cli.jobs.drafts import Drafts
from resample_cli.jobs.naming import Naming, check_placeholders
from resample_cli.jobs.result import Result
from resample_cli.jobs.tasks import Task
from resample_cli.requests.base import Request
from resample_cli.requests.parsing import check_extension
from resample_cli.requests.settings import Settings


def picture_paths(
    pattern: str | None, tasks: Sequence[Task], request: Request, settings: Settings
) -> dict[Task, Path]:
    """A name that several inputs share goes to the first of them."""
    if pattern is None:
        return {}
    check_extension(Path(pattern), "--preview", ".png")
    check_placeholders(pattern, "--preview")
    if settings.dry_run:
        raise UsageError("--preview draws the output, so it does not go with --dry-run.")
    owners: dict[Path, Task] = {}
    for task in tasks:
        owners.setdefault(Naming(pattern).output_for(task.input), task)
    clashes = Clashes(tasks, request.files)
    for path in list(owners):
        if image := clashes.image_at(path):
            raise UsageError(f"--preview would replace {image}; give the picture another name.")
        with writing(path):
            is_in_the_way = is_taken(path) and not settings.force
        if is_in_the_way and not settings.skip_existing:
            raise ResampleError(f"{path} exists; replace it with --force.")
        if is_in_the_way:
            del owners[path]
    return {task: path for path, task in owners.items()}


def draw(result: Result, path: Path, request: Request, settings: Settings, drafts: Drafts) -> None:
    """The output is whole by now, so a picture that fails is only a warning."""
    from resample_cli.preview import pictures
    from resample_cli.preview.sections import compare

    try:
        figure = pictures.draw_comparison(compare(result.task, request, settings))
        pictures.save(figure, path, settings.force, drafts)
    except Exception as error:
        result.warn(f"no preview was drawn: {explain(error, result.task.input)}")
