# The A, B and C of sacd-arms, with the confidence asked again at temperature 0.7. Collect it after sacd-arms, from
# the same server: the cache then gives the very same replies and answers, and only the confidence is drawn anew.
study: sacd
run: sacd-arms-warm
model: compatible/SmolLM2-1.7B-Instruct
base_url: http://127.0.0.1:8000/v1
questions: params/sacd-arms-questions.csv
n_questions: 30
reply_tokens: 96
concurrency: 32
