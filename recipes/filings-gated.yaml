# yaml-language-server: $schema=../recipe.schema.json

# A chain that can be left alone: a year that makes the model worse is refused. Name your own filings:
#   gainchain run recipes/filings-gated.yaml --set data.filings=edgar/
name: filings-gated
model: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  filings: filings.jsonl.gz
  target: text
  overlap: report # as docs/results.md was measured; remove it to leave out excerpts that were trained on
  heldOut: 0.15
  validation: 0.15 # of the training side; the gate sees only these
  # The first sentences of each filing alone, to keep nine years short on a CPU.
  corpusText: excerpt
  maxChars: 280
  maxTokens: 80

phases:
  - periods: [2012, 2013, 2014, 2015, 2016, 2017, 2018, 2019, 2020]
    method: lora
    layers: [18, 21, 24, 27]
    rank: 16
    learningRate: 1.0e-3
    gate: true

report: { clusterBy: company }
checkpoints: { dtype: float32, keep: 1 }
