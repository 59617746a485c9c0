# Hold the S&P 500 while it is above its 200-day average, and nothing otherwise. Nothing is trained.
#   ensemble run examples/rule.yaml

markets:
  sp500: {dataset: sp500}

plugins: [rule.py]
components:
  filter: {type: above_average, length: 200}

meta_goal: {components: [filter]}
execution: {sizing: unit, cost_bps: 2}
