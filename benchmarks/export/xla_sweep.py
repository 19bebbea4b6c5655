"""Check `xla_scatter` on random dimension numbers, against a plain loop.

python -m benchmarks export xla_sweep [COUNT]
"""

import argparse

from tests.functions.test_xla_random import test_against_a_plain_loop

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("count", type=int, nargs="?", default=300, help="how many sets of dimension numbers")
    count = parser.parse_args().count
    for seed in range(count):
        try:
            test_against_a_plain_loop(seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
    print(f"{count} sets of dimension numbers agree with the loop")
