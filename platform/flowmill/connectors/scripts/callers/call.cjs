// Runs a JavaScript source as the body of an async function.
const fs = require("fs");
const Module = require("module");
const path = require("path");

const file = process.argv.pop();
const script = new Module(file);
script.filename = file;
script.paths = Module._nodeModulePaths(path.dirname(file));
script._compile(`module.exports = async (inputs) => {${fs.readFileSync(file, "utf8")}}`, file);

script.exports(JSON.parse(fs.readFileSync(process.env.FLOWMILL_INPUTS, "utf8"))).then(
  (result) => fs.writeFileSync(process.env.FLOWMILL_RESULT, JSON.stringify(result) ?? "null"),
  (error) => {
    console.error(error);
    process.exit(1);
  },
);
