plugins: [experts.py]
markets:
  a: a.csv
  b: {path: b.csv, relation: positive}
trade: a
walk_forward: {train: 100, test: 25}
components:
  trend: {type: Trend, length: 10}
  change: {type: Change, length: 5}
knowledge:
  ridge: {type: Estimator, estimator: sklearn.linear_model.Ridge}
collaboration:
  vote: {type: Vote}
supervisors: false
