# yaml-language-server: $schema=../recipe.schema.json

# Does reading each year's 10-Ks lower the loss on the next year's? It needs no prices. Name your own filings:
#   gainchain run recipes/filings-text.yaml --set data.filings=edgar/
name: filings-text
model: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  filings: filings.jsonl.gz
  target: text
  overlap: report # as docs/results.md was measured; remove it to leave out excerpts that were trained on
  heldOut: 0.15 # walk-forward scores every filing of an unseen year, so few need be held out
  # The opening of each filing alone, to keep the run short on a CPU.
  corpusText: excerpt
  maxChars: 1000
  maxTokens: 256

phases:
  - periods: [2016, 2017, 2018, 2019]
    method: lora
    rank: 16
    learningRate: 5.0e-4

evaluate:
  periods: [2017, 2018, 2019, 2020]
  controls: [previous] # most of the first phase's gain is the style of 10-Ks; this shows what each later year adds

report: { clusterBy: company }
checkpoints: { dtype: float32, keep: 1 }
