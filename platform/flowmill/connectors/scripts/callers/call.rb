# Runs a Ruby source as the body of a lambda.
require "json"

lambda do |file|
  script = eval("->(inputs) {#{File.read(file, encoding: "UTF-8")}}", TOPLEVEL_BINDING, file)
  result = script.call(JSON.parse(File.read(ENV["FLOWMILL_INPUTS"], encoding: "UTF-8")))
  File.binwrite(ENV["FLOWMILL_RESULT"], JSON.generate(result))
end.call(ARGV.pop)
