// Runs a JavaScript source as the body of an async function.
const fs = require("fs");
const Module = require("module");
const path = require("path");

// A Number would round a long id, so that is a BigInt, which passes through JSON's functions as marked text.
const MARK = require("crypto").randomUUID();
const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.e+-]*/g;
const isLong = (token) => /^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token));

function decode(text) {
  if (!/[:,[]-?\d{16}/.test(text)) return JSON.parse(text);
  const marked = text.replace(TOKENS, (token) => (isLong(token) ? `"${MARK}${token}"` : token));
  return JSON.parse(marked, (_, value) => (value?.startsWith?.(MARK) ? BigInt(value.slice(MARK.length)) : value));
}

function plain(_, value) {
  if (typeof value === "bigint") return MARK + value;
  return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
}

const encode = (value) => (JSON.stringify(value, plain) ?? "null").replace(new RegExp(`"${MARK}(-?\\d+)"`, "g"), "$1");

function fail(error) {
  console.error(error);
  process.exit(1);
}

const file = process.argv.pop();
const script = new Module(file);
script.filename = file;
script.paths = Module._nodeModulePaths(path.dirname(file));
script._compile(`module.exports = async (inputs) => {${fs.readFileSync(file, "utf8").replace(/^#!/, "//")}}`, file);

// Node ends with 0 when nothing is left to do, even in the middle of an `await`.
const stranded = () => fail("the script waits for a promise that nothing will settle");
process.on("beforeExit", stranded);
script
  .exports(decode(fs.readFileSync(process.env.FLOWMILL_INPUTS, "utf8")))
  .then((result) => fs.writeFileSync(process.env.FLOWMILL_RESULT, encode(result)))
  .then(() => process.off("beforeExit", stranded), fail);
