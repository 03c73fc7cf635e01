"""Writes the tutorial's made-up tables. Fraud shows in an account's payments and devices, not in its own row."""

import csv
import random
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path

TRADES = ["food", "travel", "books", "gaming"] * 5


def write(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (Path(__file__).parent / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def write_period(prefix: str, numbers: range, start: datetime, days: int, has_labels: bool) -> None:
    """Accounts that open within so many days, and what each does in its first two."""
    rng = random.Random(numbers.start)
    accounts, payments, logins = [], [], []
    for number in numbers:
        account, is_fraud = f"a{number}", rng.random() < 0.2
        opened = start + timedelta(days=rng.randrange(days - 2))
        row = (account, rng.randrange(18, 80), rng.choice(["NO", "PT", "KE"]), opened.date().isoformat())
        accounts.append((*row, "yes" if is_fraud else "no") if has_labels else row)
        odds = [12 if is_fraud and trade == "gaming" else 1 for trade in TRADES]
        for count, merchant in enumerate(rng.choices(range(len(TRADES)), odds, k=5)):
            amount = f"{rng.lognormvariate(4 if is_fraud else 3, 1.2):.2f}"
            time = (opened + timedelta(minutes=rng.randrange(2 * 24 * 60))).isoformat(timespec="minutes")
            payments.append((account, f"m{merchant}", f"p{5 * number + count}", amount, time))
        logins.append((account, f"d{rng.randrange(5) if is_fraud and rng.random() < 0.7 else 5 + number}"))
    write(f"{prefix}accounts.csv", "account age country opened" + (" fraud" if has_labels else ""), accounts)
    write(f"{prefix}payments.csv", "account merchant payment amount time", payments)
    write(f"{prefix}logins.csv", "account device", logins)


def main() -> None:
    write("merchants.csv", "merchant trade", ((f"m{number}", trade) for number, trade in enumerate(TRADES)))
    write_period("", range(300), datetime.fromisoformat("2024-01-01"), 182, has_labels=True)
    write_period("july_", range(300, 350), datetime.fromisoformat("2024-07-01"), 31, has_labels=False)


if __name__ == "__main__":
    main()
