# A futures portfolio, learned from all its markets together. Put your own back-adjusted files beside this
# one, each with a date, a close and, if you have it, a `carry` column: a year's carry in points. Then:
#   ensemble run examples/futures.yaml

markets:
  sp500: {path: sp500.csv, prices: points, point_value: 5, asset_class: equity, cost_volatility: 0.004, rolls: 4}
  tbond: {path: tbond.csv, prices: points, point_value: 1000, asset_class: bond, cost_volatility: 0.018, rolls: 4}
  gold: {path: gold.csv, prices: points, point_value: 10, asset_class: metal, cost_volatility: 0.005, rolls: 6}
  corn: {path: corn.csv, prices: points, point_value: 50, asset_class: grain, cost_volatility: 0.023, rolls: 5}
trade: [sp500, tbond, gold, corn]
execution: {capital: 500000, target_volatility: 0.2, max_exposure: 10}
