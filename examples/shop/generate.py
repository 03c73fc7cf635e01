"""Writes a small made-up shop: three tables, and labels that say whether a customer orders nothing for 60 days."""

import csv
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

HERE = Path(__file__).parent
START, DAYS, HORIZON = date(2023, 1, 1), 720, 60
CUSTOMERS, PRODUCTS = 100, 20


def write(name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (HERE / name).open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])


def day(number: int) -> date:
    return START + timedelta(number)


def main() -> None:
    draw = random.Random(0)
    joined = [draw.randrange(DAYS - 2 * HORIZON) for _ in range(CUSTOMERS)]
    orders: list[tuple[int, int, int, int]] = []
    for customer, first in enumerate(joined):
        time, mean_gap = first, draw.uniform(8, 30)
        while time < DAYS:
            product = draw.randrange(PRODUCTS)
            # The first three products tend to disappoint, and a disappointed customer often leaves for good.
            rating = draw.choice([1, 1, 2, 4] if product < 3 else [2, 4, 4, 5, 5, 5])
            orders.append((time, customer, product, rating))
            if draw.random() < (0.7 if rating == 1 else 0.01):
                break
            time += 1 + int(draw.expovariate(1 / mean_gap))
    orders.sort()

    def churns(customer: int, time: int) -> int:
        return int(not any(own == customer and time <= when < time + HORIZON for when, own, _, _ in orders))

    (HERE / "tables").mkdir(exist_ok=True)
    countries, kinds = ["France", "Norway", "Spain"], ["book", "game", "tool"]
    customers = ((f"c{number}", draw.choice(countries), day(first)) for number, first in enumerate(joined))
    write("tables/customers.csv", "customer_id country joined", customers)
    products = ((f"p{number}", draw.choice(kinds), round(draw.lognormvariate(3, 1), 2)) for number in range(PRODUCTS))
    write("tables/products.csv", "product_id kind price", products)
    rows = ((f"c{customer}", f"p{product}", day(time), rating) for time, customer, product, rating in orders)
    write("tables/orders.csv", "customer_id product_id date rating", rows)
    times = range(HORIZON, DAYS - HORIZON + 1, HORIZON)
    asked = [(customer, time) for time in times for customer, first in enumerate(joined) if first < time]
    write("churn.csv", "customer_id time label", ((f"c{own}", day(time), churns(own, time)) for own, time in asked))


if __name__ == "__main__":
    main()
