#!/usr/bin/env node
'use strict';
// The command line. It exits with 0 if all went well, 1 on a failure, and 2 on a wrong command.

const { parseArgs } = require('node:util');
const { name, version } = require('../../package.json');

/**
 * @typedef {object} Subcommand
 * @property {string} usage
 * @property {string} summary
 * @property {string} help
 * @property {import('node:util').ParseArgsConfig['options']} options
 * @property {number} operands
 * @property {(options: any, ...operands: string[]) => Promise<boolean>} run false is a failure
 */

/** @type {Map<string, Subcommand>} */
const SUBCOMMANDS = new Map([
  ['check', require('./check.js')],
  ['dump', require('./dump.js')],
  ['restore', require('./restore.js')],
]);

const OVERVIEW = [
  `Usage: ${name} COMMAND [--help]\n`,
  ...[...SUBCOMMANDS.values()].map(({ usage, summary }) => `  ${usage.padEnd(28)}${summary}`),
  '\nThe database is that of UPSTASH_REDIS_REST_URL and UPSTASH_REDIS_REST_TOKEN.',
].join('\n');

/** @param {string} text */
function print(text) {
  console.log(text);
  return 0;
}

/** @param {string} problem @param {string} usage */
function refuse(problem, usage) {
  console.error(`${name}: ${problem}\n${usage}`);
  return 2;
}

/** @param {string[]} words @returns {Promise<number>} the exit status */
async function main([word, ...args]) {
  if (['--help', '-h', 'help'].includes(word)) return print(OVERVIEW);
  if (word === '--version') return print(version);
  const subcommand = SUBCOMMANDS.get(word);
  if (!subcommand) return refuse(word ? `unknown command ${word}` : 'no command', OVERVIEW);

  const usage = `Usage: ${name} ${subcommand.usage}`;
  let parsed;
  try {
    const options = {
      ...subcommand.options,
      help: /** @type {const} */ ({ type: 'boolean', short: 'h' }),
    };
    parsed = parseArgs({ args, options, allowPositionals: true });
  } catch (/** @type {any} */ error) {
    return refuse(error.message, usage);
  }
  const { values, positionals } = parsed;
  if (values.help) return print(`${usage}\n\n${subcommand.help}`);
  if (positionals.length !== subcommand.operands) return refuse('wrong number of arguments', usage);
  try {
    return (await subcommand.run(values, ...positionals)) ? 0 : 1;
  } catch (/** @type {any} */ error) {
    console.error(`${name}: ${error.message}${error.cause ? ` (${error.cause.message})` : ''}`);
    return 1;
  }
}

void main(process.argv.slice(2)).then((status) => (process.exitCode = status));
