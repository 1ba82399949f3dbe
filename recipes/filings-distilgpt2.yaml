# yaml-language-server: $schema=../recipe.schema.json

# A base model reads each year's 10-Ks into one adapter, which is all that a phase stores. Name your own filings:
#   gainchain run recipes/filings-distilgpt2.yaml --set data.filings=edgar/
name: filings-distilgpt2
model: distilbert/distilgpt2

data:
  filings: filings.jsonl.gz
  target: text
  overlap: report # as docs/results.md was measured; remove it to leave out excerpts that were trained on
  heldOut: 0.15 # walk-forward scores every filing of an unseen year, so few need be held out
  # The opening of each filing alone, to keep the run short on a CPU.
  corpusText: excerpt
  maxChars: 240
  maxTokens: 128

phases:
  - periods: [2017, 2018, 2019]
    method: lora
    rank: 16
    learningRate: 1.0e-3

evaluate:
  periods: [2018, 2019, 2020]
  controls: [previous] # most of the first phase's gain is the style of 10-Ks; this shows what each later year adds

report: { clusterBy: company }
checkpoints: { handOver: adapter }
