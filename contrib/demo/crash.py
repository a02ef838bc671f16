"""A job that writes no metrics file. It prints its loss, and fails on its last, empty batch."""

import random
import time

BATCH, BATCHES = 16, 20


def mean_gradient(weight: float, batch: list[float]) -> float:
    return sum(2 * (weight - 3) * x * x for x in batch) / len(batch)


def main() -> None:
    samples = [random.uniform(-1, 1) for _ in range(BATCH * BATCHES)]
    weight = 0.0
    for step in range(BATCHES + 1):
        weight -= 0.1 * mean_gradient(weight, samples[step * BATCH:(step + 1) * BATCH])
        print(f"step {step + 1} | loss {(weight - 3) ** 2:.4f}", flush=True)
        time.sleep(0.15)


if __name__ == "__main__":
    main()
