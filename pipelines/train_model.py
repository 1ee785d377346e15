"""Train on a labelled folder: python train_model.py DATA MODEL [CONFIG]"""

import sys

import spectgrade


def main(data: str, model: str, config: str = "default") -> None:
    metrics = spectgrade.train(data, model, config=config, seed=0)
    low, high = metrics["intervals"]["amae"]
    print(f"Out-of-fold AMAE {metrics['amae']:.2f} ({low:.2f} to {high:.2f})")
    print(f"Trained on: {metrics['trained_on']}. Scans refused: {metrics['n_refused']}.")


if __name__ == "__main__":
    main(*sys.argv[1:])
