# The shipped SACD recording. See docs/data-card.md for the server.
study: sacd
run: sacd-smollm2
model: compatible/SmolLM2-1.7B-Instruct
base_url: http://127.0.0.1:8000/v1
n_questions: 30
reply_tokens: 256
concurrency: 48
