"""The commit that computes a result."""

import os
import shutil
import subprocess
from functools import cache

import recnb
from recnb.code import PACKAGE


@cache
def get_commit() -> str:
    """RECNB_COMMIT, else the commit of recnb's checkout, else recnb's version.

    "-dirty" marks uncommitted changes outside `figures`, which the run itself rewrites.
    """
    if commit := os.environ.get("RECNB_COMMIT"):
        return commit
    if not ((PACKAGE.parent / ".git").exists() and shutil.which("git")):
        return f"none (recnb {recnb.__version__})"

    def run_git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(PACKAGE.parent), *arguments]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    changes = run_git("status", "--porcelain", "--untracked-files=no", "--", ":!figures")
    return run_git("rev-parse", "--short", "HEAD") + "-dirty" * bool(changes)
