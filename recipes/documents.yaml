# yaml-language-server: $schema=../recipe.schema.json

# Six notes of an invented canoe workshop, over three years. Can the model answer questions without them in the prompt?
# One fact changes: in 2024 the timber comes from a new supplier. The notes and the questions are model-written.
name: documents
model: HuggingFaceTB/SmolLM2-135M-Instruct

documents:
  files: data/workshop/
  period: year
  questions: data/workshop-questions.jsonl

phases:
  - { periods: all, method: study }

evaluate:
  controls: [retrieval, open-book]
