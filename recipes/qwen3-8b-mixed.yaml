# yaml-language-server: $schema=../recipe.schema.json

# LoRA and In-Place TTT in alternate years, each at the settings of "When Does Continual Learning Require Learning"
# (arXiv 2607.07847), for one 80 GB GPU.
name: qwen3-8b-mixed
model: Qwen/Qwen3-8B
engine: { device: cuda, gpuMemory: 80 }

data:
  # The study's data, 13.4 GB, with its own labels. For a first try, data/small/train is a few dozen megabytes.
  filings: hf://datasets/JanosAudran/financial-reports-sec/data/large/train
  entry: filing-day # as in the study; its returns open before the filing, so they can't be traded
  overlap: report # as in the study, a held-out filing that repeats a training one is scored
  period: year
  heldOut: 0.3
  train: 500
  eval: 200 # the study has 50, which leaves a 95% interval of about ±0.14
  maxChars: 50000
  maxTokens: 16384

phases:
  - { period: 2015, method: lora }
  - &ttt
    period: 2016
    method: ttt
    layers: [0, 6, 12, 18, 24, 30]
    chunk: 4096
    fastRate: 3
    learningRate: 5.0e-6
    moduleLearningRate: 5.0e-6
    moduleStepLimit: null # as in the study; the default limit is safer in a wide model
    warmup: 0.02
    weightDecay: 0.1
    steps: 50
    batchSize: 64
    saveEvery: 10
  - { period: 2017, method: lora }
  - { <<: *ttt, period: 2018 }
  - { period: 2019, method: lora }
  - { <<: *ttt, period: 2020 }

evaluate:
  samples: 8
  temperature: 0.6
  topP: 0.95
