# yaml-language-server: $schema=../recipe.schema.json

# Seven ways to learn one year of the quickstart's filings, each judged on the next year.
name: seven-methods
model: HuggingFaceTB/SmolLM2-135M-Instruct

data: { filings: ../jsonl/synthetic.jsonl, heldOut: 0.33, eval: 40, maxTokens: 128 }

# The untrained model often answers this with a label, without which grpo would have no reward to follow.
prompt:
  system: Answer up or down.
  user: "{text}\nChoose one word: up, down"

sweep:
  phases:
    lora:
      - &adapters
        period: 2021
        method: lora
        layers: [0, 3, 6, 9, 12, 15, 18, 21, 24, 27]
        rank: 16
        learningRate: 1.5e-3
        batchSize: 4
        epochs: 4
    ttt: [{ period: 2021, method: ttt, chunk: 8, learningRate: 5.0e-5, moduleStepLimit: null }]
    icl: [{ period: 2021, method: icl, memoryTokens: 512 }]
    ace: [{ period: 2021, method: ace, memoryTokens: 256, reflector: { maxTokens: 48 } }]
    gepa: [{ period: 2021, method: gepa, calls: 150, reflector: { maxTokens: 64 } }]
    # This small model heeds a hint only if it is worded like the question.
    sdft: [{ <<: *adapters, method: sdft, hint: "Choose one word: {answer}" }]
    # At a higher rate it soon gives one answer to everything, and has no more to learn from.
    grpo: [{ <<: *adapters, method: grpo, learningRate: 1.0e-4, schedule: constant, batchSize: 8, epochs: 12 }]

evaluate: { maxNewTokens: 2, lossDocuments: 0 }
checkpoints: { dtype: float32 }
report: { clusterBy: row } # the invented companies change business yearly, so their filings are independent
