"""The script of docs/daily.md, run for years against a simulated broker while everything goes wrong.

    python benchmarks/live_account.py [--days 756] [--shares 35] [--futures 15] [--seed 1] [--lean]

Each evening the broker's book, with its open orders, must be what signals.csv holds, and a market that is
held back must get no order. On evenings when all is in, the real profit must be the broker's own.

The command runs inside this process, to spare its start. For a kill it is forked with the script, and the
child gets SIGKILL, so this needs Linux or macOS. `--lean` writes the report and the summary only every 21st
day and at each change, since they take most of the time.
"""

import argparse
import io
import json
import os
import re
import signal
import tempfile
import time
import warnings
from collections import Counter
from contextlib import ExitStack, chdir, redirect_stdout, suppress
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pandas as pd
from live_world import Broker, Vendor

from ensemble import EnsembleError, Study
from ensemble.cli import app
from ensemble.study.saving import FILES

MANUAL = Path(__file__).parents[1] / "docs" / "daily.md"
HISTORY = 300
SPARE = 2
"""Shares and futures that are not traded at first."""
CHANGES = ("swap", "target", "undone", "costs", "rule", "swap back")
TROUBLES = ("late", "late for days", "bad bar", "bad for a day", "crash", "failed download", "kill", "kill")


def command(arguments: list[str], **_: object) -> SimpleNamespace:
    """Stands in for `subprocess.run`."""
    with redirect_stdout(io.StringIO()) as printed, suppress(EnsembleError):
        app([*arguments[1:], "--jobs", "1"], standalone_mode=False)
    return SimpleNamespace(stdout=printed.getvalue())


class Desk:
    """The trader: calls the script each evening, deals with what it reports, and checks the broker."""

    def __init__(self, home: Path, days: int, shares: int, futures: int, seed: int) -> None:
        self.home = home
        self.dates = pd.bdate_range("2019-01-01", periods=HISTORY + days, name="date")
        self.vendor = Vendor(home, shares + SPARE, futures + SPARE, self.dates, seed)
        self.broker = Broker(self.vendor, seed)
        self.random = np.random.default_rng(seed)
        self.traded = [f"share{n}" for n in range(shares)] + [f"future{n}" for n in range(futures)]
        self.first_traded = list(self.traded)
        self.execution = {"capital": 200_000 * len(self.traded), "fill": "next_open", "cost_bps": 5}
        self.length = 20
        self.late: dict[str, tuple[pd.Timestamp, int]] = {}
        """The last bar that a market's files have, and the day from which they are whole again."""
        self.happened: Counter[str] = Counter()
        self.seconds = 1.0
        [script] = re.findall(r"```python\n(import csv.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)
        exec(script, manual := {})
        self.script = manual["trade"]

    def describe(self) -> None:
        """Write the study as it now is."""
        study = {
            "markets": {name: self.vendor.entry(name) for name in self.traded},
            "trade": "all",
            "components": {"trend": {"type": "Trend", "length": self.length}},
            "meta_goal": {"components": ["trend"]},
            "execution": self.execution,
        }
        (self.home / "study.yaml").write_text(json.dumps(study), encoding="utf-8")

    def deliver(self, day: int, garbled: str | None = None) -> None:
        """Bring the files up to this day, but for those that are late."""
        self.late = {name: own for name, own in self.late.items() if own[1] > day}
        for name in self.vendor.bars:
            self.vendor.deliver(name, self.late.get(name, [self.dates[day]])[0], is_garbled=name == garbled)

    def trade(self, *options: str) -> dict:
        """One call of the script."""
        started = time.monotonic()
        reply = self.script(self.broker, *options)
        self.seconds = time.monotonic() - started
        assert reply["status"] != "error", reply
        self.happened["update"] += 1
        return reply

    def kill(self, *options: str) -> None:
        """Fork the script, and kill it: after a while, or at one of its writes to the disk or the broker."""
        way = self.random.choice(["clock", "disk", "broker"])
        steps = [int(self.random.integers(1, 40 if way == "disk" else 2 + len(self.traded) // 2))]

        def fatal(operation):
            def operate(*arguments, **keywords):
                steps[0] -= 1
                if not steps[0]:
                    os.kill(os.getpid(), signal.SIGKILL)
                return operation(*arguments, **keywords)

            return operate

        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About idle threads.
            child = os.fork()
        if not child:
            try:
                if way == "disk":
                    os.fsync, os.replace = fatal(os.fsync), fatal(os.replace)
                elif way == "broker":
                    self.broker.send = fatal(self.broker.send)
                self.script(self.broker, *options)
            finally:
                os._exit(0)
        if way == "clock":
            time.sleep(self.seconds * self.random.uniform(0.1, 1.2))
            os.kill(child, signal.SIGKILL)
        self.happened["kill"] += os.WIFSIGNALED(os.waitpid(child, 0)[1])

    def settle(self, reply: dict, *options: str) -> dict:
        """What the manual asks of a person: give a lost order again, and accept what is really so."""
        journal = self.home / "sent.txt"
        noted = journal.read_text(encoding="utf-8").split()
        lost = {leg["id"] for order in reply["orders"] for leg in order["legs"]}.intersection(noted)
        lost -= {order["id"] for order in self.broker.open_orders()} | self.broker.ids.keys()
        accepted = {one["accept"] for one in reply["suspects"] if one["kind"] == "order"}
        if not lost and not accepted:
            return reply
        assert not lost or any(one["kind"] == "unfilled" for one in reply["suspects"]), reply["suspects"]
        self.happened.update({"lost order": len(lost), "outsized order": len(accepted)})
        journal.write_text("".join(f"{one}\n" for one in noted if one not in lost), encoding="utf-8")
        return self.trade(*options, *(f"--accept={one}" for one in accepted))

    def change(self, kind: str) -> list[str]:
        """Edit the study, and give the options for tonight."""
        self.happened["change"] += 1
        if kind == "swap":
            spare = [name for name in self.vendor.bars if name not in self.traded]
            self.traded = [*self.traded[1:-1], spare[0], spare[-1]]
        elif kind == "swap back":
            self.traded = list(self.first_traded)
        elif kind == "target":
            self.execution["target_volatility"] = 0.08
        elif kind == "costs":
            self.execution["cost_bps"] = 8
        elif kind == "rule":
            self.length = 40
        else:  # Made by hand with nothing sent, and taken back.
            kept, self.traded = self.traded, self.traded[2:]
            self.describe()
            study = Study.from_yaml("study.yaml")
            assert study.update("live", change=True, holdings="positions.csv", dry_run=True, jobs=1)
            study.update("live", change=True, jobs=1)
            study.update("live", undo=True)
            self.traded = kept
        self.describe()
        return [] if kind == "undone" else ["--change"]

    def evening(self, day: int, trouble: str, change: str | None) -> None:
        """From the close to the last order."""
        date, yesterday = self.dates[day], self.dates[day - 1]
        sound = [name for name in self.traded if name not in self.late and self.vendor.is_open(name, date)]
        market = str(self.random.choice([name for name in sound if trouble != "crash" or "share" in name]))
        if trouble in ("late", "late for days"):
            self.late[market] = (yesterday, day + (1 if trouble == "late" else 3))
        elif trouble == "failed download":
            self.late = dict.fromkeys(sound[1:], (yesterday, day + 1)) | self.late
        elif trouble == "crash":
            self.vendor.crash(market, date)
        self.deliver(day, garbled=market if trouble in ("bad bar", "bad for a day") else None)
        options = self.change(change) if change else []
        if trouble == "kill":
            self.kill(*options)
        else:
            self.happened[trouble] += 1

        before = self.broker.book()
        reply = self.settle(self.trade(*options), *options)
        if trouble == "failed download":
            assert not [row for row in reply["added"] if row["date"] == str(date.date())], reply["added"]
        elif trouble not in ("none", "kill"):
            assert market in reply["held_back"], (market, reply["held_back"])
            self.check(date, reply, before)
        if trouble in ("late", "bad bar", "crash", "failed download"):
            self.late = {
                name: own for name, own in self.late.items() if own[1] > day + 1 or own[0] < yesterday
            }
            self.deliver(day)
            accepted = [f"--accept={market}:{date.date()}"] if trouble == "crash" else []
            reply = self.settle(self.trade(*accepted), *accepted)
            assert market not in reply["held_back"]
        self.check(date, reply, before if trouble != "failed download" else None)

    def check(self, date: pd.Timestamp, reply: dict, before: dict | None) -> None:
        """The broker's book against signals.csv, and its own profit against the one that the fills gave."""
        rows = pd.read_csv(
            "live/signals.csv", usecols=["date", "market", "holding", "contract"], dtype={"contract": str}
        )
        last = rows.drop_duplicates("market", keep="last").set_index("market").to_dict("index")
        book = self.broker.book()
        for market in self.vendor.bars:
            real = {month: units for (ticker, month), units in book.items() if ticker == market.upper()}
            wanted = {}
            if market in self.traded and market in reply["held_back"]:
                assert market in self.late or not self.vendor.is_open(market, date) or reply["suspects"], (
                    market
                )
                if before is None:
                    continue
                wanted = {
                    month: units for (ticker, month), units in before.items() if ticker == market.upper()
                }
            elif market in self.traded and (row := last.get(market)):
                assert row["date"] == str(date.date()), (date, market, row, reply["suspects"])
                month = row["contract"] if isinstance(row["contract"], str) else None
                wanted = {month: row["holding"]} if row["holding"] else {}
            assert real == wanted, (date, market, real, wanted)
        assert max(self.broker.ids.values(), default=1) == 1, "an order was sent twice"

        # A dropped market, or a month that should have been left, is marked at the last close that we know.
        is_known = {(name.upper(), month) for name, month in self.months(reply)} >= {
            key for key, units in self.broker.held.items() if units
        }
        if reply["real"] and is_known and not reply["held_back"]:
            assert abs(reply["real"]["profit"] - self.broker.profit(date)) < 0.01, (
                date,
                reply["real"]["profit"],
                self.broker.profit(date),
            )
            assert not reply["real"]["unordered"], reply["real"]["unordered"]
            self.happened["profit checked"] += 1

    def months(self, reply: dict) -> list[tuple[str, str | None]]:
        """The traded markets and months that have a price tonight."""
        orders = [order for order in reply["orders"] if order["market"] in self.traded]
        return [(order["market"], order["contract"]) for order in orders if order["reference_price"]]


def simulate(
    home: Path, days: int, shares: int, futures: int, seed: int, lean: bool, trouble: float, say=print
) -> Counter:
    """Run it in an empty folder, with `trouble` on this share of the days, and count what happened."""
    with ExitStack() as stack:
        stack.enter_context(chdir(home))
        stack.enter_context(patch("subprocess.run", command))
        desk = Desk(home, days, shares, futures, seed)
        desk.describe()
        desk.deliver(HISTORY - 1)
        without_statistics = dict.fromkeys(("report.html", "summary.json"), lambda result: "{}")
        Study.from_yaml("study.yaml").run("live", jobs=1)
        desk.settle(desk.trade())
        changes = dict(
            zip(np.linspace(HISTORY, HISTORY + days, len(CHANGES) + 2).astype(int)[1:], CHANGES, strict=False)
        )
        troubles: list[str] = []
        for day in range(HISTORY, HISTORY + days):
            desk.broker.open(desk.dates[day], trouble / 10)
            kind = "none"
            if desk.random.random() < trouble:
                troubles = troubles or list(desk.random.permutation(TROUBLES))
                kind = "kill" if day in changes else str(troubles.pop())
            is_reported = (day + 1 - HISTORY) % 21 == 0
            with patch.dict(
                FILES,
                without_statistics if lean and not (is_reported or (day in changes and days > 63)) else {},
            ):
                desk.evening(day, kind, changes.get(day))
            if is_reported:
                say(f"{desk.dates[day].date()}: {sizes(home / 'live')}; {time.process_time():,.0f} s")
        orders = pd.read_csv("live/orders.csv").query("source == 'live'").dropna(subset="contract")
        desk.happened["roll"] = int((orders.groupby("market")["contract"].nunique() - 1).sum())
        return desk.happened + desk.broker.happened


def sizes(folder: Path) -> str:
    """The folder's rows, files and bytes, with those of its cache and its way back apart."""
    files = {
        path.relative_to(folder).as_posix(): path.stat().st_size
        for path in folder.rglob("*")
        if path.is_file()
    }
    rows = sum(
        (folder / name).read_bytes().count(b"\n") for name in ("signals.csv", "orders.csv", "fills.csv")
    )
    cache, previous = (
        sum(size for name, size in files.items() if name.startswith(part))
        for part in ("cache/", "store/previous/")
    )
    total = sum(files.values())
    return f"{rows:,} rows, {len(files)} files, {total:,} bytes (cache {cache:,}, undo {previous:,})"


def main() -> None:
    """Run it, and print what happened."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name, default in {"days": 756, "shares": 35, "futures": 15, "seed": 1, "trouble": 0.3}.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    parser.add_argument("--lean", action="store_true")
    parser.add_argument("--keep", type=Path, help="a new folder to work in, and to leave behind")
    options = vars(parser.parse_args())
    with tempfile.TemporaryDirectory() as temporary:
        home = (options.pop("keep") or Path(temporary) / "desk").absolute()
        home.mkdir()
        happened = simulate(home, **options)
    print("The broker's book was right on every day.")
    for name, count in sorted(happened.items()):
        print(f"{name:>16} {count:,}")


if __name__ == "__main__":
    main()
