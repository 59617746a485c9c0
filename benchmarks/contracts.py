"""Time the loading of 80 futures in 10,000 files, afresh and at an update, beside a bare `pandas.read_csv`.

python benchmarks/contracts.py [MARKETS]
"""

import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from ensemble import Study
from ensemble.planted import simulate_contracts
from ensemble.study.prices import Prices, read_markets

# In turn: a grain, a note and an oil, which come to 125 files a market.
KINDS = [("HKNUZ", -5, 13), ("HMUZ", -3, 20), ("FGHJKMNQUVXZ", -14, -11)]


def write(folder: Path, markets: int) -> list[Path]:
    """As Barchart's downloader saves them. The markets of one kind have the same prices."""
    rows = ["name,contracts,point_value"]
    for kind, (months, volume_leaves, expires) in enumerate(KINDS):
        contracts = simulate_contracts(months, "2007-01-01", "2023-10-31", kind, volume_leaves, expires)
        for month, bars in contracts.items():
            text = bars.tz_localize("America/Chicago").tz_convert("UTC").to_csv(date_format="%FT%T%z")
            for market in range(kind, markets, len(KINDS)):
                path = folder / f"M{market}" / f"Day_M{market}_{month.replace('-', '')}00.csv"
                path.parent.mkdir(exist_ok=True)
                path.write_text(text)
    rows += [f"M{market},M{market}/*.csv,50" for market in range(markets)]
    (folder / "instruments.csv").write_text("\n".join(rows))
    return list(folder.glob("*/*.csv"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        files = write(Path(name), int(sys.argv[1]) if len(sys.argv) > 1 else 80)
        config = Study(markets=Path(name, "instruments.csv"), trade="all").config
        times = [time.process_time()]
        readings = read_markets(config)
        times.append(time.process_time())
        Prices.of(config, readings, refuse=False)
        times.append(time.process_time())
        read_markets(config, saved={market: reading.bars[:-1] for market, reading in readings.items()})
        times.append(time.process_time())
        for path in files[::10]:
            pd.read_csv(path, index_col=0, parse_dates=True)
        times.append(time.process_time())
    reading, checking, updating, bare = pd.Series(times).diff()[1:] * [1, 1, 1, 10]
    print(f"{len(files):,} files, in processor seconds. pandas, from every tenth file: {bare:.1f}")
    print(
        f"read and joined {reading:.1f} (ratio {reading / bare:.2f}), then aligned and checked {checking:.1f}"
    )
    print(f"read at an update {updating:.1f} (ratio {updating / bare:.2f})")
