# yaml-language-server: $schema=../recipe.schema.json

# Messages are routed to desks in three invented domains, one after another. Each has desks of its own,
# so learning the next tends to erase the last. Replay keeps the earlier stages, and the KL penalty the probe.
name: domain-shift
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
  - stages: [shop, clinic, garage]
    method: lora
    layers: [12, 15, 18, 21, 24, 27]
    rank: 16
    learningRate: 2.0e-3
    epochs: 2
    replay: 0.5
    replayBy: period
    kl: { anchors: data/anchors.jsonl, weight: 3, batchSize: 2, maxNewTokens: 8 }

evaluate: { maxNewTokens: 8 }
checkpoints: { keep: 1 }
