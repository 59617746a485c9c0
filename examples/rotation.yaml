# Each month, hold whichever of three markets rose most in the last half year. Nothing is trained.
#   ensemble run examples/rotation.yaml
#
# These prices are installed with the package, and stand in for funds. For a folder of your own, replace
# `markets` and `trade` with this line, and raise `top`:
#   universe: {path: funds, members: all}

markets:
  sp500: {dataset: sp500, lot: 0.01}
  nasdaq: {dataset: nasdaq, lot: 0.01}
  oil: {dataset: wti}
trade: [sp500, nasdaq, oil]

walk_forward: {start: 2000-01-01, end: 2018-12-28}

plugins: [rotation.py]
components:
  growth: {type: Growth, length: 126}
meta_goal: {components: [growth]}

execution: {select: {top: 1}, rebalance: monthly, cost_bps: 5}
