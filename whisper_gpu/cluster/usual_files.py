"""txt, srt and the rest, under the plain command's names and by its rules.

Workers write them. Their names do not depend on who writes them or how often.
"""

import posixpath

from whisper_gpu.cluster.storage import Storage, is_remote
from whisper_gpu.files import Done, Inputs, Plan, Recipe, Recording, output_stems


def survey(plan: Plan, found: Inputs, storage: Storage, recipe: Recipe) -> dict[Recording, Done]:
    """Name each recording's files, and say whether they are done."""
    # Names are chosen among local paths, so a URL stands as a path below the root.
    local = {path: "/" + path if is_remote(path) else path for path in found.subfolders}
    subfolders = {local[path]: subfolder for path, subfolder in found.subfolders.items()}
    folder = posixpath.join("/", plan.folder)
    stems = output_stems(
        list(subfolders), folder, plan.endings, plan.pattern, subfolders, found.also_read
    )
    recordings = [Recording(path, subfolders[name], stems[name]) for path, name in local.items()]

    store = storage.at(plan.folder)
    plan.tidy(store, recordings)
    is_done = plan.judge(store, recipe, storage.source)
    verdicts = storage.slowest([plan.folder, *local]).map(is_done, recordings)
    return dict(zip(recordings, verdicts, strict=True))
