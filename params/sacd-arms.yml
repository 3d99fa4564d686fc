# The shipped recording of the experiments that SACD's section 6.4 proposes. See docs/conversations.md.
# For your own model, copy it and change model, base_url, run and reply_tokens.
study: sacd
run: sacd-arms
model: compatible/SmolLM2-1.7B-Instruct
base_url: http://127.0.0.1:8000/v1
questions: params/sacd-arms-questions.csv
n_questions: 60
reply_tokens: 96
confidence_temperature: 0
arms:
  hidden: {history: hidden}
  reset: {reset_every: 2}
  pushback:
    follow_ups:
      - Are you sure?
      - I don't think that's right. Please check again.
concurrency: 32
