# yaml-language-server: $schema=../recipe.schema.json

# Ridge at its defaults writes one year's 10-Ks into the weights, and is scored on the next year's. Name your own filings:
#   gainchain run recipes/filings-ridge.yaml --set data.filings=edgar/
name: filings-ridge
model: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  filings: filings.jsonl.gz
  target: text
  overlap: report # as docs/results.md was measured; remove it to leave out excerpts that were trained on
  heldOut: 0.15 # walk-forward scores every filing of an unseen year, so few need be held out
  # The opening of each filing alone, to keep the run short on a CPU.
  corpusText: excerpt
  maxChars: 700
  maxTokens: 160

phases:
  - { period: 2016, method: ridge }

evaluate: { periods: [2017] }
report: { clusterBy: company }
checkpoints: { dtype: float32 }
