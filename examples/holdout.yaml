# Develop on the years to 2014, and keep the rest sealed until the study is final.
#   ensemble run examples/holdout.yaml             as often as you like; each variant is counted as a try
#   ensemble run examples/holdout.yaml --reveal    once: development and holdout side by side

markets:
  sp500: {dataset: sp500}
  nasdaq: {dataset: nasdaq, relation: positive}
trade: sp500
walk_forward: {holdout: 2015-01-01}
