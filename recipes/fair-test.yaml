# yaml-language-server: $schema=../recipe.schema.json

# Which way of keeping last year's filings best predicts the next year's? Every method reads the same tokens once, at the
# rate that it chose on validation rows. Name your own filings:
#   gainchain run recipes/fair-test.yaml --set data.filings=edgar/
name: fair-test
model: HuggingFaceTB/SmolLM2-135M-Instruct

data:
  filings: filings.jsonl.gz
  target: text
  overlap: report # as docs/results.md was measured; remove it to leave out excerpts that were trained on
  heldOut: 0.1 # walk-forward scores every filing of an unseen year, so few need be held out
  validation: 0.15
  # The opening of each filing alone, to keep the run short on a CPU.
  corpusText: excerpt
  maxChars: 700
  maxTokens: 160

sweep:
  phases:
    pretraining:
      - &pretraining
        <<: &all { periods: [2015, 2016], validateOn: period, validateEvery: 100 }
        method: ttt
        fastWeights: false
        moduleStepLimit: null
        corpus: period
        layers: [18, 21, 24, 27]
        batchSize: 4
        choose: { learningRate: [3.0e-3, 8.0e-3, 1.6e-2] }
    ttt:
      - { <<: *pretraining, fastWeights: true, chunk: 32, moduleLearningRate: 1.0e-3, updateCap: 1 }
    ttt-carried:
      - <<: *pretraining
        fastWeights: true
        chunk: 16
        fastRate: 5
        moduleLearningRate: 1.0e-3
        start: next-token
        carry: company
    ridge:
      - { <<: *all, method: ridge, choose: { learningRate: [0.7, 1, 1.5] } }
    lora:
      - <<: *all
        method: lora
        layers: [14, 17, 20, 23, 26, 29]
        rank: 16
        choose: { learningRate: [1.0e-3, 3.0e-3, 8.0e-3] }
    prompt:
      - { periods: [2015, 2016], method: icl, recall: company }

evaluate: { periods: [2016, 2017], positionTokens: 32, lossDocuments: 0 }
report: { clusterBy: company }
checkpoints: { dtype: float32, keep: 1 }
