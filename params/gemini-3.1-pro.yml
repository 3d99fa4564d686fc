# One of SACD's three models. It cannot stop thinking, so its turns and probes get room for that.
study: sacd
model: google/gemini-3.1-pro-preview
n_questions: 15
reply_tokens: 4096
reasoning: low
thinking_tokens: 4096
