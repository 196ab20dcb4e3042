# This file marks the top of the project, and holds its settings.
# Keys such as OPENAI_API_KEY and AWS_ACCESS_KEY_ID go in the environment, or in .env beside this file.

# USD for all model calls in a day. The agent's own budget is for one run, and it runs many times a day.
daily-budget: 5
