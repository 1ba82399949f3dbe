# yaml-language-server: $schema=../recipe.schema.json

# Qwen3-8B studies whole 10-Ks a year at a time, and is asked about them with none in the prompt. For one 80 GB GPU.
name: qwen3-8b-study
model: Qwen/Qwen3-8B
engine: { device: cuda, gpuMemory: 80 }

data:
  # 13.4 GB. For a first try, data/small/train is a few dozen megabytes.
  filings: hf://datasets/JanosAudran/financial-reports-sec/data/large/train
  target: recall
  # questions: questions.jsonl # without your own, held-out cues are asked, and they flatter
  period: year
  train: 4 # filings a year; the cost grows with their text

phases:
  - { periods: [2018, 2019, 2020], method: study }

evaluate:
  controls: [retrieval] # open-book would need a whole filing in every prompt
