# yaml-language-server: $schema=../recipe.schema.json

# The chain of domain-shift.yaml, with no remedy for forgetting and with each one alone.
name: remedies
model: HuggingFaceTB/SmolLM2-135M-Instruct

stages:
  - name: shop
    train: data/shop-train.jsonl
    eval: data/shop-eval.jsonl
    <<: &desks { scorer: label, labels: [red, blue, green, yellow, black, white] }
  - { <<: *desks, name: clinic, train: data/clinic-train.jsonl, eval: data/clinic-eval.jsonl }
  - { <<: *desks, name: garage, train: data/garage-train.jsonl, eval: data/garage-eval.jsonl }

probes:
  - { name: capitals, eval: data/capitals.jsonl, scorer: loss }

phases:
  - &plain
    stages: [shop, clinic, garage]
    method: lora
    layers: [12, 15, 18, 21, 24, 27]
    rank: 16
    learningRate: 2.0e-3
    epochs: 2

sweep:
  phases.0:
    none: *plain
    replay: { <<: *plain, replay: 0.5, replayBy: period }
    kl: { <<: *plain, kl: { anchors: data/anchors.jsonl, weight: 3, batchSize: 2, maxNewTokens: 8 } }
    blend: { <<: *plain, blend: 0.5 }

evaluate: { maxNewTokens: 8 }
checkpoints: { keep: 1 }
