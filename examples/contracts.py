"""Trade futures in their real delivery months, here on simulated files with no edge.

    python examples/contracts.py

It writes the files, a table of markets and a study into results/contracts, and runs that study. Put your own
files in the table's place, or draft a table of them with `ensemble init FOLDER --from PRICES`.
"""

from pathlib import Path

import pandas as pd

from ensemble import Study
from ensemble.planted import simulate_contracts

TABLE = """\
name,contracts,point_value,asset_class,roll.days_before
corn,corn/*.csv,50,grain,
crude,crude/*.csv,100,energy,
index,index/*.csv,50,equity,-7
"""
STUDY = """\
markets: instruments.csv
trade: all
execution: {capital: 500000, cost_per_contract: 3}
components:
  trend: {type: Trend, length: [50, 200]}
  carry: {type: Carry}
meta_goal: {components: [trend, carry]}
"""
CONTRACTS = {
    "corn": simulate_contracts("HKNUZ", seed=1),
    "crude": simulate_contracts("FGHJKMNQUVXZ", seed=2, volume_leaves=-16, expires=-11),
    "index": simulate_contracts("HMUZ", seed=3, volume_leaves=10, expires=18),
}

if __name__ == "__main__":
    home = Path(__file__).parent / "results" / "contracts"
    for market, contracts in CONTRACTS.items():
        (home / market).mkdir(parents=True, exist_ok=True)
        for month, bars in contracts.items():
            bars.to_csv(home / market / f"{month}.csv")
    (home / "instruments.csv").write_text(TABLE)
    (home / "study.yaml").write_text(STUDY)

    print(Study.from_yaml(home / "study.yaml").run(home / "out"))
    orders = pd.read_csv(home / "out" / "orders.csv")
    rolls = orders[orders.duplicated(["date", "market"], keep=False)]
    print("The last rolls:")
    print(rolls[["date", "market", "contract", "action", "quantity", "reference_price"]].tail(6))
