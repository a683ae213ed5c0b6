"""The torch example at three learning rates, with three seeds each: python learning_rates.py FOLDER"""

import sys

import torch_digits

if __name__ == "__main__":
    for lr in (3e-5, 3e-4, 3e-3):
        for seed in range(3):
            torch_digits.main(f"{sys.argv[1]}/lr{lr:g}-seed{seed}", epochs=6, lr=lr, seed=seed)
