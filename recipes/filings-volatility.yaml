# yaml-language-server: $schema=../recipe.schema.json

# Will a stock be calmer or more volatile than the others in the month after its 10-K? Name your own filings and prices:
#   gainchain run recipes/filings-volatility.yaml --set data.filings=edgar/ --set data.prices=prices/
name: filings-volatility
model: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  filings: filings.jsonl.gz
  prices: prices.csv
  target: volatility
  entry: filing-day # as docs/results.md was measured; remove it to open at a close that could be traded
  heldOut: 0.15 # walk-forward scores every filing of an unseen year, so few need be held out
  maxChars: 160 # to keep the run short on a CPU

# Volatility persists by company, so its name comes last, next to the answer.
prompt:
  system: Answer low or high.
  user: "{text}\n\nVolatility of {company}"

phases:
  - periods: [2012, 2013, 2014, 2015, 2016, 2017, 2018, 2019]
    method: lora
    layers: [0, 3, 6, 9, 12, 15, 18, 21, 24, 27]
    rank: 16
    learningRate: 3.0e-4
    batchSize: 8
    epochs: 3

evaluate:
  periods: [2016, 2017, 2018, 2019, 2020] # the settings were chosen on training rows of the years before these
  controls: [bag-of-words]
  maxNewTokens: 1

report: { clusterBy: company }
checkpoints: { dtype: float32, keep: 1 }
