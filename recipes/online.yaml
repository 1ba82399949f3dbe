# yaml-language-server: $schema=../recipe.schema.json

# The quickstart's filings, each answered on the day it is filed and learned from once its label is known.
name: online
model: HuggingFaceTB/SmolLM2-135M-Instruct

data: { filings: ../jsonl/synthetic.jsonl, heldOut: 0.33, eval: 40, maxTokens: 128 }

prompt:
  system: Answer up or down.
  user: "{text}"

phases:
  - periods: [2021, 2022, 2023, 2024]
    method: lora
    online: true
    batchSize: 4 # the block
    epochs: 2 # steps on each block
    schedule: constant
    layers: [0, 3, 6, 9, 12, 15, 18, 21, 24, 27]
    rank: 16
    learningRate: 1.0e-3

evaluate: { periods: [2021, 2022, 2023, 2024], maxNewTokens: 4 }
report: { clusterBy: row } # the invented companies change business yearly, so their filings are independent
