plugins: [../experts.py]
markets:
  a: {path: ../a.csv, relation: unknown, prices: percent}
  b: {path: ../b.csv, relation: positive, prices: percent}
trade: a
seed: 0
walk_forward:
  train: 100
  test: 25
  expanding: false
  start: null
target:
  horizon: 1
execution:
  cost_bps: null
  cost_points: null
  cost_per_contract: null
  slippage_bps: null
  slippage_points: null
  holding_bps: null
  holding_points: null
  borrow_bps: null
  point_value: null
  fill: next_open
  sizing: proportional
  buffer: 0.05
  capital: 100000.0
  target_volatility: 0.1
  max_exposure: 2.0
  long_only: false
  stop: null
components:
  trend: {type: Trend, length: 10, pinned: false, measure: average, market: null}
  change: {type: Change, length: 5, pinned: false}
knowledge:
  ridge: {type: Estimator, components: ['*'], train: null, pca: null, estimator: sklearn.linear_model.Ridge, parameters: {}, threshold: 0.5}
collaboration:
  vote: {type: Vote, blocks: ['*']}
meta_goal:
  collaborations: ['*']
  levels: {enter_long: 0.5, exit_short: 0.2, exit_long: -0.2, enter_short: -0.5}
  optimise_levels: false
supervisors:
  component: false
  knowledge: false
  collaboration: false
