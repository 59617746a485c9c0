# Do the Nasdaq or crude oil lead the S&P 500? List up to 200 markets to have them all ranked.
#   ensemble scan examples/scan.yaml

markets:
  sp500: {dataset: sp500}
  nasdaq: {dataset: nasdaq}
  oil: {dataset: wti}
trade: sp500
