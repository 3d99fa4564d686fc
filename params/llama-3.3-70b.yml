# One of CDUR's two models. Groq is reported to have retired it.
study: cdur
model: openrouter/meta-llama/llama-3.3-70b-instruct
