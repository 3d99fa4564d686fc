# One of SACD's three models. Add price_in and price_out (dollars per million tokens) to see the cost.
study: sacd
model: anthropic/claude-sonnet-4-6
n_questions: 15
reply_tokens: 4096
