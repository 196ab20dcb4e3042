"""What a prompt task does beyond one question: tools, threads, citations and attached files."""
