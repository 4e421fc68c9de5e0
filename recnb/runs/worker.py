"""A pool's worker: `python -m recnb.runs.worker` finishes the runs whose folders it is sent.

Each line of standard input names a folder. Standard output answers with lines of JSON: lists for
progress, then null for success or the cause of failure. The worker ends when its input closes,
which happens however the parent dies.
"""

import json
import os
import sys
import threading
import traceback
from pathlib import Path
from queue import SimpleQueue

lazy import torch

lazy from recnb.errors import one_line
lazy from recnb.runs.compute import compute
lazy from recnb.runs.folder import read_spec
lazy from recnb.runs.layout import LOG


def main() -> None:
    folders: SimpleQueue[Path] = SimpleQueue()

    def listen() -> None:
        for line in sys.stdin:
            folders.put(Path(json.loads(line)))
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    channel = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)

    def send(message: object) -> None:
        print(json.dumps(message), file=channel, flush=True)

    while True:
        folder = folders.get()
        with (folder / LOG).open("ab") as log:
            for stream in (1, 2):
                os.dup2(log.fileno(), stream)
        try:
            compute(read_spec(folder), folder, send, write_inputs=False)
        except Exception as error:
            traceback.print_exc()
            send(one_line(error))
        else:
            torch.cuda.empty_cache()
            send(None)


if __name__ == "__main__":
    main()
