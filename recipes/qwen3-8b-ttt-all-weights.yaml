# yaml-language-server: $schema=../recipe.schema.json

# The In-Place TTT chain of "When Does Continual Learning Require Learning" (arXiv 2607.07847) as its released code
# ran it: all weights train, on excerpts headed by their label, and evaluation has fast weights off.
#
# Weights, gradients and optimiser take 132 GB before activations, which calls for a node of four 80 GB GPUs.
name: qwen3-8b-ttt-all-weights
model: Qwen/Qwen3-8B
engine: { device: cuda, processes: 4, gpuMemory: 80 } # FSDP2
slurm: { cpus: 32, memory: 256G, notice: 900 } # a saved state is 98 GB

data:
  # The study's data, 13.4 GB, with its own labels. For a first try, data/small/train is a few dozen megabytes.
  filings: hf://datasets/JanosAudran/financial-reports-sec/data/large/train
  entry: filing-day # as in the study; its returns open before the filing, so they can't be traded
  overlap: report # as in the study, a held-out filing that repeats a training one is scored
  period: year
  heldOut: 0.3
  train: 500
  eval: 50
  maxChars: 50000
  maxTokens: 16384
  corpusText: excerpt
  corpusLabels: before

phases:
  - periods: [2015, 2016, 2017, 2018, 2019, 2020]
    method: ttt
    train: all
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

evaluate:
  samples: 8
  temperature: 0.6
  topP: 0.95
  fastWeights: false
