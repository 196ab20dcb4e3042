prompts:
  - name: label-ticket
    title: Label a ticket
    instruction: Say whether this ticket is about billing, delivery, an account or a product.
  - name: draft-reply
    title: Draft a reply
    instruction: Write a short reply to this ticket, in the tone given. Promise nothing that needs approval.
  - name: sum-up
    title: Sum up a queue
    instruction: Say in two sentences what these tickets are about.
  - name: answer
    title: Answer a question
    instruction: You work at a flour mill's help desk. Answer briefly.
  - name: rate
    title: Rate a review
    instruction: Rate this review from 1 to 5.
