# Runs a Julia source, whose value is that of its last expression.
import JSON

inputs = JSON.parsefile(ENV["FLOWMILL_INPUTS"])
flowmill_result = include(pop!(ARGS))
write(ENV["FLOWMILL_RESULT"], JSON.json(flowmill_result))
