# yaml-language-server: $schema=../recipe.schema.json

# The question of filings-volatility.yaml, learned by ridge at its defaults.
# Name your own filings and prices:
#   gainchain run recipes/volatility-ridge.yaml --set data.filings=edgar/ --set data.prices=prices/
name: volatility-ridge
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
  - { periods: [2012, 2013, 2014, 2015, 2016, 2017, 2018, 2019], method: ridge }

evaluate:
  periods: [2016, 2017, 2018, 2019, 2020]
  controls: [bag-of-words]
  maxNewTokens: 1

report: { clusterBy: company }
checkpoints: { dtype: float32, keep: 1 }
