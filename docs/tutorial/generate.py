"""Writes the tutorial's made-up tables. Fraud shows in an account's payments and devices, not in its own row."""

import csv
import random
from collections.abc import Iterable, Sequence
from pathlib import Path


def write(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def main() -> None:
    rng = random.Random(0)
    trades = ["food", "travel", "books", "gaming"] * 5
    frauds = [rng.random() < 0.2 for _ in range(200)]
    accounts, payments, logins = [], [], []
    for number, is_fraud in enumerate(frauds):
        account = f"a{number}"
        accounts.append((account, rng.randrange(18, 80), rng.choice(["NO", "PT", "KE"]), "yes" if is_fraud else "no"))
        odds = [12 if is_fraud and trade == "gaming" else 1 for trade in trades]
        payments += [(account, f"m{merchant}") for merchant in rng.choices(range(len(trades)), odds, k=5)]
        logins.append((account, f"d{rng.randrange(5) if is_fraud and rng.random() < 0.7 else 5 + number}"))
    write("accounts.csv", "account age country fraud", accounts)
    write("merchants.csv", "merchant trade", ((f"m{number}", trade) for number, trade in enumerate(trades)))
    write("payments.csv", "account merchant", payments)
    write("logins.csv", "account device", logins)


if __name__ == "__main__":
    main()
