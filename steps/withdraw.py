"""Honouring a withdrawal list."""

from pathlib import Path

from senesce.etl.id_list import read_id_list
from senesce.warehouse import withdrawal
from senesce.warehouse.store import Warehouse


def withdraw(warehouse: Warehouse, path: Path) -> list[str]:
    """Erases the people in the file, and gives what the user needs to be told."""
    done = withdrawal.withdraw(warehouse, read_id_list(path))
    others = "; the others were never here or had already gone" * (done.people_erased < done.listed)
    messages = [
        f"{path.name} lists {done.listed:,} ids. {done.people_erased:,} people were erased"
        f"{others}. No later load can bring any of them back."
    ]
    if done.marked:
        messages.append(
            f"Trained on them, and serving until replaced: {', '.join(map(str, done.marked))}. "
            "The next run retrains."
        )
    if done.erased:
        erased = ", ".join(map(str, done.erased))
        messages.append(f"Erased, with their aliases, because they held rows: {erased}.")
    if done.lookalikes:
        messages.append(
            f"Kept {done.lookalikes:,} whose id differs from an erased person's only in letter "
            "case or zeros. If they are the same people, list those spellings too."
        )
    if lost := sorted({file.path.name for file in done.damaged if file.kind != "scores"}):
        messages.append(
            f"Damaged or missing, so deleted instead of rewritten: {', '.join(lost)}. Restore "
            f"them to {warehouse.folder.data} from a backup, then withdraw this list again."
        )
    if unscored := [file.owner for file in done.damaged if file.kind == "scores"]:
        messages.append(
            f"The scores of {', '.join(unscored)} were damaged, and are deleted. `senesce score` "
            "makes them again for a version that has an alias."
        )
    return [
        *messages,
        "Your own extract files, backups and exported results are unchanged, and still hold them.",
    ]
