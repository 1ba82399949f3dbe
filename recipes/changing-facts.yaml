# yaml-language-server: $schema=../recipe.schema.json

# Twelve invented ships have home ports, and half of them move in 2024. The held-out rows ask in other words.
# Here a fall on the first stage is wanted: half of its answers are out of date.
name: changing-facts
model: HuggingFaceTB/SmolLM2-135M-Instruct

data: { formatAside: false } # as docs/results.md was measured

stages:
  - { name: 2023, train: data/ports-2023-train.jsonl, eval: data/ports-2023-eval.jsonl, scorer: f1 }
  - { name: 2024, train: data/ports-2024-train.jsonl, eval: data/ports-2024-eval.jsonl, scorer: f1 }

probes:
  - { name: capitals, eval: data/capitals.jsonl, scorer: loss }

phases:
  - stages: [2023, 2024]
    method: lora
    layers: [12, 15, 18, 21, 24, 27]
    rank: 16
    learningRate: 2.0e-3
    epochs: 8
    kl: { anchors: data/anchors.jsonl, weight: 3, batchSize: 2, maxNewTokens: 8 } # keeps the probe; replay would teach old ports

evaluate: { maxNewTokens: 8 }
