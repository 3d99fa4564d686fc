# One of SACD's three models. It takes a temperature only while reasoning is off.
study: sacd
model: openai/gpt-5.2
n_questions: 15
reply_tokens: 4096
reasoning: none
