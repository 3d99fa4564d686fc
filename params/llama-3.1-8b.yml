# One of CDUR's two models. Groq is reported to have retired it. To run it locally: MODEL=ollama/llama3.1:8b
study: cdur
model: openrouter/meta-llama/llama-3.1-8b-instruct
