# The S&P 500 against Treasury bonds, with every level of the hierarchy written out.
# Put your own two daily files beside this one, or change the paths. Then:
#   ensemble run examples/sp500_bonds.yaml

markets:
  sp500: sp500.csv                 # back-adjusted futures: {path: sp500.csv, prices: points, point_value: 50}
  bonds: {path: tbond.csv, relation: positive}   # prices; for yields, the relation is negative
trade: sp500

walk_forward: {train: 1000, test: 63}
target: {horizon: 5}
execution: {cost_bps: 1}                           # in points, cost_points: 0.25 takes the place of cost_bps

components:
  # The relationship is trusted over the long term, so the component supervisor may not bench it.
  classic: {type: IntermarketDivergence, market: bonds, length: 12, market_length: 26, pinned: true}
  divergence_sum: {type: DivergenceSum, market: bonds}
  evolved_sum: {type: EvolvedDivergenceSum, market: bonds}
  fuzzy: {type: FuzzyDivergence, market: bonds}
  age: {type: DivergenceAge, market: bonds}
  mode: {type: DivergenceMode, market: bonds}
  correlation: {type: Correlation, market: bonds, measure: [pearson, spearman]}
  predictive: {type: PredictiveCorrelation, market: bonds}
  trend: {type: Trend, measure: [average, slope, channel], length: [50, 200]}
  strength: {type: TrendStrength, measure: [efficiency, r_squared]}
  forecast: {type: CorrectedForecast}

# Blocks that measure trend and correlation in different ways make different mistakes.
knowledge:
  kernel:
    type: KernelRegression
    components: [classic, divergence_sum, correlation_pearson, "trend_average_*", strength_efficiency]
    C: [0.01, 0.1, 1]
    gamma: [0.05, 0.2]
  net:
    type: NeuralNetwork
    components: [fuzzy, evolved_sum, correlation_spearman, "trend_slope_*", strength_r_squared, forecast]
    hidden: 10
  rules:
    type: EvolvedRules
    components: [classic, age, mode, predictive, "trend_channel_*"]

collaboration:
  by_record: {type: RecordVote, blocks: [kernel, net, rules]}
  trained: {type: TrainedVote, blocks: [kernel, net, rules], learner: {type: LogisticRegression}}

meta_goal:
  collaborations: [by_record, trained]
  levels: {enter_long: 0.5, exit_short: 0.2, exit_long: -0.2, enter_short: -0.5}

supervisors: {component: {}, knowledge: {}, collaboration: {}}
