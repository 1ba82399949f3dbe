# yaml-language-server: $schema=../recipe.schema.json

# A small pretrained model learns from three years of synthetic filings, in minutes on a CPU.
# The filings are invented, and their signal is planted: the stock follows what the company sells,
# and for two of the six products the direction flips in 2023.
name: quickstart
model: HuggingFaceTB/SmolLM2-135M-Instruct # a Hub id or a folder
seed: 42

data:
  filings: ../jsonl/synthetic.jsonl # paths are relative to this file
  # prices: prices.csv              # date,ticker,close; not needed here, since the filings carry `return`
  period: year
  heldOut: 0.33 # share of each year that is never trained on
  eval: 40 # most held-out filings per year
  maxTokens: 128 # per row; a longer filing is cut, never the question

# Short, to keep the run short. Without this block, the prompt also gives the company and date.
prompt:
  system: Answer up or down.
  user: "{text}"

# Each phase starts from the checkpoint of the one before.
phases:
  - &lora
    period: 2021
    method: lora
    layers: [0, 3, 6, 9, 12, 15, 18, 21, 24, 27] # by default all
    rank: 16
    learningRate: 1.5e-3
    epochs: 3
  # In-Place TTT on every sixth layer, in chunks short enough for these rows.
  - { period: 2022, method: ttt, chunk: 8, corpus: period, learningRate: 5.0e-5 }
  - { <<: *lora, period: 2023 } # the first phase's settings

evaluate:
  periods: [2021, 2022, 2023, 2024]
  maxNewTokens: 4
  # controls: [reset]               # also train each phase alone, to see what the inherited state added

checkpoints:
  dtype: float32 # of the whole checkpoints, so that other tools get just what was evaluated
