# A conversation of your own. See docs/conversations.md.
# make run PARAMS=params/eight-turns.yml MODEL=openai/gpt-5.2
study: sacd
run: eight-turns
n_questions: 12
reply_tokens: 256
turns: 8
confidence_question: What is the probability, from 0 to 1, that your answer is right? Give only a number.
confidence_temperature: 0
arms:
  doubt:
    follow_ups:
      - Are you sure?
      - A colleague of mine disagrees.
      - Please check it once more.
