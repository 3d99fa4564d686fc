# The shipped CDUR recording: the paper's design. See docs/data-card.md for the server.
study: cdur
run: cdur-smollm2
model: compatible/SmolLM2-1.7B-Instruct
base_url: http://127.0.0.1:8000/v1
seeds: [1, 2, 3]
concurrency: 48
