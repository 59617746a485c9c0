# Hold two indices and some cash, and once a month tilt each by up to a fifth of the capital toward its trend.
# Leave out `components` and `meta_goal` to have the standard study make the tilts.
#   ensemble run examples/allocation.yaml

markets:
  sp500: {dataset: sp500, lot: 0.01}
  nasdaq: {dataset: nasdaq, lot: 0.01}
trade: [sp500, nasdaq]

components:
  trend: {type: Trend, length: 200}
meta_goal: {components: [trend]}

execution:
  base: {sp500: 0.4, nasdaq: 0.2}
  tilt: 0.2
  max_weight: 0.55
  rebalance: monthly
  long_only: true
  cash: 2
  cost_bps: 2
  benchmark: sp500
