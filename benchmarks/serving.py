"""How fast a reopened run recommends: for one history, and for many at once.

python benchmarks/serving.py RUN_FOLDER
"""

import statistics
import sys
import timeit

import torch

import recnb

if __name__ == "__main__":
    run = recnb.open_run(sys.argv[1])
    histories = run.data.to_frame().groupby("user").item.agg(list).to_dict()
    one = dict([next(iter(histories.items()))])
    first, *later = timeit.repeat(lambda: run.recommend(one), number=1, repeat=30)
    rate = len(histories) / timeit.timeit(lambda: run.recommend(histories), number=1)
    print(f"{run.spec}, {torch.get_num_threads()} threads")
    print(f"first call {first:.2f} s, then {1000 * statistics.median(later):.1f} ms a call")
    print(f"{rate:,.0f} histories a second in one call")
