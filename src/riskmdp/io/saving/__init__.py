"""Policies and results in files: a ZIP archive of JSON and plain arrays, with no code. See docs/formats.md."""

import io
import json
import shutil
import zipfile
import zlib
from os import PathLike
from pathlib import Path
from typing import Any

from riskmdp.errors import InputError, TooLarge
from riskmdp.io.saving import checks, classes
from riskmdp.io.saving.decoding import decode
from riskmdp.io.saving.encoding import Encoder
from riskmdp.model.mdp import MDP, checked_model
from riskmdp.model.sources import existing_file
from riskmdp.policies.policy import Policy
from riskmdp.runtime import files, memory

FORMAT, VERSION = "riskmdp", 1
_MANIFEST = "manifest.json"
# Whatever reading a damaged archive, or building objects from a damaged manifest, can raise.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError),
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
)


def save(solved: Any, path: str | PathLike[str]) -> None:
    """Write a policy, or a result with its policy. The old file stays whole until the new one is."""
    checks.labels_survive(policy_of(solved))
    encoder = Encoder()
    manifest = {"format": FORMAT, "version": VERSION, "content": encoder.encode(solved)}
    members = {_MANIFEST: json.dumps(manifest, allow_nan=False).encode(), **encoder.members}
    with files.replacing(path) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            # In pieces, so that Ctrl-C is heard; and with no dates, so that equal content gives equal bytes.
            with archive.open(name, "w", force_zip64=len(data) > 1e9) as member:
                shutil.copyfileobj(io.BytesIO(data), member)


def load(path: str | PathLike[str], *, model: MDP | None = None) -> Any:
    """The policy or result that was saved. Given a `model`, it is refused unless it was made for that one."""
    file = existing_file(path)
    try:
        loaded = _content(file)
        checks.sound(policy := policy_of(loaded))
        if loaded is not policy:
            checks.require([isinstance(bound, int | float) for bound in loaded.bounds] == [True, True], "bad bounds")
    except TooLarge:
        raise
    except classes.Unreadable as error:
        raise InputError(f"{file} {error}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{file} is damaged, or is not a saved policy ({str(error)[:200]}). Copy or save it again."
        ) from None
    if model is not None and policy.made_for != checked_model(model).fingerprint:
        cause = (
            f"was made for the model with fingerprint {policy.made_for}, and this one has {model.fingerprint}: their "
            f"outcomes, start, discount or horizon differ"
            if policy.made_for
            else "does not say which model it was made for"
        )
        raise InputError(f"{file} {cause}. Solve again, or leave the model out to use the policy anyway.")
    return loaded


def policy_of(solved: Any) -> Policy:
    policy = solved.policy if isinstance(solved, classes.Result) else solved
    if not isinstance(policy, Policy):
        hint = " Use its .policy." if hasattr(policy, "policy") else ""
        raise InputError(f"A solved policy or a Result comes first, not a {type(solved).__name__}.{hint}")
    return policy


def is_saved(path: str | PathLike[str]) -> bool:
    """Whether a file begins as ours do, whatever its name."""
    with existing_file(path).open("rb") as stream:
        return stream.read(30 + len(_MANIFEST)).endswith(_MANIFEST.encode())


def _content(file: Path) -> Any:
    with zipfile.ZipFile(file) as archive:
        for member in archive.infolist():
            checks.require(member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED), "unknown compression")
        size = sum(member.file_size for member in archive.infolist()) + 10 * archive.getinfo(_MANIFEST).file_size
        memory.require(3 * size, f"Loading {file}", "If it should be smaller, it is damaged.")
        manifest = json.loads(archive.read(_MANIFEST))
        checks.require(manifest["format"] == FORMAT, "its format is another")
        if manifest["version"] != VERSION:
            raise classes.Unreadable(
                f"is in format version {manifest['version']!r}, and this riskmdp reads {VERSION}. Upgrade riskmdp."
            )
        unread = set(archive.namelist())

        def once(name: str) -> bytes:  # or a small file could fill the memory
            unread.remove(name)
            with archive.open(name) as member:
                shutil.copyfileobj(member, whole := io.BytesIO())
            return whole.getvalue()

        return decode(manifest["content"], once)
