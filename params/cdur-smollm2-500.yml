# The replication that CDUR's section 10 asks for. See docs/data-card.md for the server.
study: cdur
run: cdur-smollm2-500
model: compatible/SmolLM2-1.7B-Instruct
base_url: http://127.0.0.1:8000/v1
questions: traps-only
n_questions: 500
seeds: [1]
concurrency: 48
timeout: 7200  # On two cores, a chain that runs to its cap takes many minutes.
